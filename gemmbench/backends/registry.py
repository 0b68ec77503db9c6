"""The built-in kernels, and the kernels in a user's file."""

import functools
import importlib
import importlib.machinery
import importlib.util
import json
import pkgutil
import sys
import traceback
from collections import Counter
from pathlib import Path

from gemmbench import backends
from gemmbench.backends import tiles
from gemmbench.backends.backend import Backend, BuiltIn, Reproducer
from gemmbench.kernels.fingerprint import fingerprint
from gemmbench.kernels.kernel import Kernel, registered
from gemmbench.model.measurement import Tile
from gemmbench.stacks import sources
from gemmbench.stacks.builds import Target
from gemmbench.support.errors import BrokenStack, Unsupported, UsageError

# Moving a kernel's code changes its hash, though not what it computes. This table leads from the
# hash after such a move to the fingerprint on its stored curves. A real edit matches no row.
_KEPT_FINGERPRINTS = Path(__file__).with_name("fingerprints.json")


@functools.cache
def builtin() -> dict[str, BuiltIn]:
    """Imports neither torch, Triton nor numpy, so any process can list them."""
    found = sorted(_backends().values(), key=lambda backend: backend.place)
    kept = json.loads(_KEPT_FINGERPRINTS.read_bytes())["kernels"]
    kernels: dict[str, BuiltIn] = {}
    for kernel in (kernel for backend in found for kernel in backend.kernels):
        name = kernel.spec.name
        if name in kernels:
            raise UsageError(f"Two built-in kernels are named {name}.")
        if kernel.first_tile:
            tiles.table().setdefault(name, {"any any": kernel.first_tile})
        hashed = _fingerprint(kernel)
        stored = kept.get(name, {}).get(hashed, hashed)
        kernels[name] = BuiltIn.of(kernel.declaring(fingerprint=stored))
    return kernels


def candidates(name: str, shape_class: str) -> list[Tile]:
    """The tiles that `gemmbench tune` tries for a built-in kernel, if any."""
    kernel = builtin().get(name)
    return list(kernel.candidates.get(shape_class, ())) if kernel else []


def reproducer(name: str, tile: Tile, target: Target | None) -> Reproducer:
    """Raises Unsupported, with the reason, where none can be written. A CPU has no target."""
    kernel = builtin().get(name)
    if kernel is None or kernel.reproducer is None:
        raise Unsupported(f"{name} has no reproducer")
    return kernel.reproducer(tile, kernel.build(target, tile) if kernel.build and target else None)


def _backends() -> dict[str, Backend]:
    """By the name of its file or folder. Those that define no BACKEND are what backends share."""
    found = {}
    for entry in pkgutil.iter_modules(backends.__path__[:1]):
        module = f"{backends.__name__}.{entry.name}"
        if entry.ispkg and importlib.util.find_spec(f"{module}.kernels"):
            module += ".kernels"
        if backend := getattr(importlib.import_module(module), "BACKEND", None):
            found[entry.name] = backend
    return found


def load_file(path: Path) -> dict[str, Kernel]:
    """Runs the user's code, so only a worker calls this."""
    loader = importlib.machinery.SourceFileLoader("gemmbench_user_kernels", str(path))
    module_spec = importlib.util.spec_from_loader(loader.name, loader)
    assert module_spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(module_spec)
    # Last, so that they never hide the point under test.
    sys.path += map(str, sources.import_folders(path))
    already = len(registered)
    try:
        # Not through the loader, whose bytecode cache misses an edit made within the same second.
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        kind = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
        raise UsageError(f"{path} does not import{where}: {kind}{error}") from None
    sources.require_none_from_work_tree(path)
    kernels = registered[already:]
    if not kernels:
        raise UsageError(
            f'{path} registers no kernel. Put @gemmbench.kernel(dtype="float32") above a function.'
        )
    for name, count in Counter(kernel.spec.name for kernel in kernels).items():
        if count > 1:
            raise UsageError(f"{path} has {count} kernels named {name}. Give each its own name=.")
    return {k.spec.name: k.declaring(fingerprint=_fingerprint(k)) for k in kernels}


def _fingerprint(kernel: Kernel) -> str:
    return fingerprint(kernel, tiles.declared(kernel.spec.name))


def adopt_builtin_kernels(folders: list[str]) -> None:
    """A commit of gemmbench itself supplies the built-in kernels. Judge and controls stay ours.

    Call it once those are imported, since they keep the backends' modules that they hold.
    """
    for package in (Path(folder, "gemmbench") for folder in folders):
        if (package / "backends/backend.py").is_file():
            _take_backends_from(package / "backends")
        elif any(package.glob("*/tiles.json")):
            raise BrokenStack(
                "this commit of gemmbench has its built-in kernels in an older layout, "
                "which this release cannot load"
            )


def _take_backends_from(folder: Path) -> None:
    for name in _backends():
        vars(backends).pop(name, None)
        ours = f"{backends.__name__}.{name}."
        for module in [module for module in sys.modules if f"{module}.".startswith(ours)]:
            del sys.modules[module]
    backends.__path__.insert(0, str(folder))
    tiles.TABLE_PATH = folder / "tiles.json"
    tiles.table.cache_clear()
    builtin.cache_clear()
