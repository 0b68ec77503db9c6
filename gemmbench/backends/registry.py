"""The built-in kernels, and the kernels in a user's file."""

import functools
import importlib
import importlib.machinery
import importlib.util
import sys
import traceback
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from gemmbench.backends import tiles
from gemmbench.kernels.fingerprint import fingerprint
from gemmbench.kernels.kernel import Kernel, registered
from gemmbench.stacks import sources
from gemmbench.support.errors import UsageError

_MODULES = (
    *("torch.kernels", "numpy.kernels", "triton.kernels"),
    *("cutlass.kernels", "cutlass.python_interface"),
)


@functools.cache
def builtin() -> dict[str, Kernel]:
    """Imports neither torch nor Triton, so any process can list them."""
    modules = (importlib.import_module(f"gemmbench.backends.{name}") for name in _MODULES)
    return _by_name(kernel for module in modules for kernel in module.KERNELS)


def load_file(path: Path) -> dict[str, Kernel]:
    """Runs the user's code, so only a worker calls this."""
    loader = importlib.machinery.SourceFileLoader("gemmbench_user_kernels", str(path))
    module_spec = importlib.util.spec_from_loader(loader.name, loader)
    assert module_spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(module_spec)
    # Last, so that they never hide the point under test.
    sys.path += map(str, dict.fromkeys([sources.at_point(path.parent), path.parent]))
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
    return _by_name(kernels)


def _by_name(kernels: Iterable[Kernel]) -> dict[str, Kernel]:
    return {
        k.spec.name: k.declaring(fingerprint=fingerprint(k, tiles.table().get(k.spec.name)))
        for k in kernels
    }


_LIBRARIES = ("torch", "numpy", "triton", "cutlass")


def adopt_builtin_kernels(folders: list[str]) -> None:
    """A commit of gemmbench itself supplies the built-in kernels. Judge and controls stay ours."""
    from gemmbench import backends

    for theirs in (Path(folder, "gemmbench/backends") for folder in folders):
        if (theirs / "tiles.json").is_file():
            importlib.import_module("gemmbench.timing.controls")
            packages = tuple(f"gemmbench.backends.{library}" for library in _LIBRARIES)
            for name in [name for name in sys.modules if name.startswith(packages)]:
                del sys.modules[name]
            backends.__path__.insert(0, str(theirs))
            tiles.TABLE_PATH = theirs / "tiles.json"
