"""Any package on the index, as a line. Its own metadata says what its modules are."""

import contextlib
import functools
import importlib.util
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from gemmbench.stacks.distributions import (
    canonical,
    distribution,
    files_of,
    modules_of,
    with_its_parts,
)
from gemmbench.stacks.lines.line import CallTrace, Found, Line, holds_any


@dataclass(frozen=True, kw_only=True)
class PackageLine(Line):
    """It is never imported for the kernels: only they know which of its modules are safe to."""

    module: str | None = None
    brings_its_needs: bool = True
    skips_unused_cases: bool = True

    @property
    def affects(self) -> tuple[str, ...]:
        """A kernel's `uses=` may give a module's name, such as sklearn."""
        return (self.name, *map(canonical, self._modules))

    def sources_in(self, folder: Path) -> Path:
        return Line.sources_in(replace(self, module=self._modules[0].replace(".", "/")), folder)

    def found(self, device: str, *, under_test: bool) -> Found | None:
        package = distribution(self.package)
        if not under_test:
            return Found(package.version) if package and device == "cuda" else None
        origin = str(package.locate_file("")) if package else None
        with contextlib.suppress(ImportError, ValueError):
            if spec := importlib.util.find_spec(self._modules[0]):
                origin = spec.origin or next(iter(spec.submodule_search_locations or ()), origin)
        return Found(package.version if package else "unknown", origin) if origin else None

    def touched_by(self, call: CallTrace) -> bool:
        homes, binaries = _contents(self.package)
        loaded = binaries & call.binaries
        holders = (getattr(sys.modules.get(name), "__file__", None) for name in call.kinds)
        return (
            any(str(file).startswith(homes) for file in (*call.files, *holders))
            or any(self._reached(module, call) for module in self._modules)
            or any(holds_any(binary, [*call.operators, *call.launches]) for binary in loaded)
            or (bool(loaded) and "ctypes" in call.kinds)
        )

    @staticmethod
    def _reached(module: str, call: CallTrace) -> bool:
        # torch.compile runs a copy of the code that it traced, so there importing counts.
        compiled = module in sys.modules and call.ran("torch._dynamo")
        held = any(f"{kind}.".startswith(f"{module}.") for kind in call.kinds)
        return compiled or held or call.ran(module) or call.reached_extension_of(module)

    @functools.cached_property
    def _modules(self) -> list[str]:
        if self.module:
            return [self.module]
        package = distribution(self.package)
        listed = [*modules_of(package)] if package else []
        # An editable install lists none of its files.
        declared = ((package and package.read_text("top_level.txt")) or "").split()
        return listed or declared or [self.package.replace("-", "_")]


@functools.cache
def _contents(name: str) -> tuple[tuple[str, ...], set[Path]]:
    """How the paths of its modules' files start, and its shared libraries."""
    package = distribution(name)
    parts = with_its_parts(package) if package else []
    modules = [path for part in parts for path in modules_of(part).values()]
    binaries = {
        Path(str(part.locate_file(file))).resolve()
        for part in parts
        for file in files_of(part)
        if ".so" in Path(file).suffixes
    }
    return tuple(f"{path}{'/' * path.is_dir()}" for path in modules), binaries
