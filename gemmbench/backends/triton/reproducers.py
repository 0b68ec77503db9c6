"""The Triton kernels as plain Python: their own source files, and a call of the launcher."""

from pathlib import Path

from gemmbench.backends.backend import Reproducer, WriteReproducer
from gemmbench.model.measurement import Tile
from gemmbench.stacks.builds import Build

_CODE = """from {module} import {launcher}


def bind(a, b, *factors, out):
    def run():
        {launcher}({arguments})
        return out

    return run
"""


def portable(modes: dict[str, object]) -> WriteReproducer:
    return lambda tile, build: _calling(
        "portable", "launch_dense", f"a, b, factors, out, {tile!r}, **{modes!r}"
    )


def persistent(modes: dict[str, object]) -> WriteReproducer:
    def write(tile: Tile, build: Build | None) -> Reproducer:
        place = ("split", "launch_split") if "split_k" in tile else ("tma", "launch_persistent")
        return _calling(*place, f"a, b, factors, out, {tile!r}, **{modes!r}")

    return write


def int4() -> WriteReproducer:
    return lambda tile, build: _calling(
        "portable", "launch_int4", f"a, b, *factors, out=out, tile={tile!r}"
    )


def launching(module: str, **modes: object) -> WriteReproducer:
    """For a file whose launcher is named after it, and takes `out` and `tile` as keywords."""
    more = "".join(f", {name}={value!r}" for name, value in modes.items())
    return lambda tile, build: _calling(
        module, f"launch_{module}", f"a, b, *factors, out=out, tile={tile!r}{more}"
    )


def _calling(module: str, launcher: str, arguments: str) -> Reproducer:
    code = _CODE.format(module=module, launcher=launcher, arguments=arguments)
    files = {name: _without_gemmbench(name) for name in ("portable.py", f"{module}.py")}
    return Reproducer(code, files, packed=True)


def _without_gemmbench(name: str) -> str:
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    text = text.replace("from gemmbench.model.measurement import Tile", "Tile = dict")
    return text.replace("gemmbench.backends.triton.", "")
