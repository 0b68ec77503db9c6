"""The packages that kernels name in `uses=`, each of which is a line though it is not installed."""

import ast
import contextlib
from collections.abc import Iterator
from pathlib import Path

from gemmbench.stacks.distributions import canonical
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.worker.listing import list_specs
from gemmbench.workflows.config import Config
from gemmbench.workflows.suites import load_suites


def packages_named(config: Config | None, kernels_file: Path | None) -> Iterator[str]:
    """The source is read first, since a file that imports an absent package cannot be run."""
    folder = config.benchmark_dir if config and not kernels_file else None
    suites = load_suites(folder, lambda file: []) if folder else []
    files = list(filter(None, dict.fromkeys([kernels_file, *(s.kernels_file for s in suites)])))
    for file in files:
        yield from map(canonical, _written_in(file, follow_imports=True))
    for file in files:
        with contextlib.suppress(UsageError, Unavailable, BrokenStack):
            yield from (name for spec in list_specs(file) for name in spec.uses)


def _written_in(file: Path, *, follow_imports: bool) -> Iterator[str]:
    """As uses="a", as "uses": ["a", "b"] in a dict, or through a variable that holds those."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return
    values: list[ast.AST] = []
    assigned: dict[str, ast.AST] = {}
    for node in nodes:
        match node:
            case ast.keyword(arg="uses", value=value):
                values.append(value)
            case ast.Dict(keys=keys, values=entries):
                pairs = zip(keys, entries, strict=True)
                values += [entry for key, entry in pairs if getattr(key, "value", "") == "uses"]
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=value):
                assigned[name] = value or node
            case ast.ImportFrom(str(name)) | ast.Import([ast.alias(name), *_]) if follow_imports:
                beside = file.parent / f"{name.replace('.', '/')}.py"
                yield from _written_in(beside, follow_imports=False)
    for part in (part for value in values for part in ast.walk(value)):
        written = assigned.get(part.id, part) if isinstance(part, ast.Name) else part
        texts = (item.value for item in ast.walk(written) if isinstance(item, ast.Constant))
        yield from (text for text in texts if isinstance(text, str))
