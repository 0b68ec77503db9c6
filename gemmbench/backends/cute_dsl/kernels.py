"""The CuTe DSL kernel. The DSL itself is imported only when it is called."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

from gemmbench.backends.backend import Backend, BuiltIn, Reproducer
from gemmbench.backends.cuda.library import current_target
from gemmbench.kernels.kernel import kernel
from gemmbench.support.errors import Unsupported

_CODE = """from persistent import launch_persistent


def bind(a, b, out):
    def run():
        launch_persistent(a, b, out)
        return out

    return run
"""


@functools.cache
def _require() -> None:
    if current_target().arch != 90:
        raise Unsupported(f"needs an sm90 GPU, and this is sm{current_target().arch}")
    # CUTLASS 3.x's Python interface has the same name, and no cute in it.
    found = importlib.util.find_spec("cutlass")
    folders = (found and found.submodule_search_locations) or ()
    if not any(Path(folder, "cute").is_dir() for folder in folders):
        raise Unsupported("needs CuTe DSL: install nvidia-cutlass-dsl")


@kernel(
    name="cutlass-dsl-bf16",
    dtype="bfloat16",
    uses="cutlass-dsl",
    devices="cuda",
    b_layout="column",
    contiguous=True,
    align=(1, 8, 8),  # TMA moves rows of 16 bytes
)
def _bfloat16(a: Any, b: Any, *, out: Any) -> None:
    _require()
    from gemmbench.backends.cute_dsl.persistent import launch_persistent

    launch_persistent(a, b, out)


def _reproducer(*_: object) -> Reproducer:
    source = Path(__file__).with_name("persistent.py")
    return Reproducer(_CODE, {source.name: source.read_text(encoding="utf-8")})


BACKEND = Backend([BuiltIn.of(_bfloat16, reproducer=_reproducer)], place=5)
