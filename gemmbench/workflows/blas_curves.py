"""Giving a second BLAS under the same numpy, or cuBLAS under the same torch, a curve of its own.

Curves were stored before the BLAS was recorded, so the usual curve does not name one. It belongs
to the first that was recorded on it, or until then to whichever the environment itself has.
"""

from pathlib import Path

import msgspec

from gemmbench.model.history import Place, curve_id
from gemmbench.stacks.blas_probe import installed_blas
from gemmbench.stacks.versions import installed_version, release_point
from gemmbench.support.files import read_lines

# By device: its name in a stack, and the library that loads it.
_NAMES = {"cpu": ("blas", "numpy"), "cuda": ("cublas", "torch")}


class _Row(msgspec.Struct):
    stack: dict[str, object]


def blas_part(results: Path, usual: Place, device: str) -> dict[str, str]:
    """What this host adds to the usual curve, which is most often nothing."""
    key, loader = _NAMES[device]
    if usual.point.line == key or (loaded := installed_blas(device)) is None:
        return {}
    installed = release_point(loader, installed_version(loader) or "")
    recorded = {
        stack[key]
        for stack in stacks_on(results, usual)
        # Another release of the loader brings another BLAS, which is no sign of a second one.
        if key in stack and release_point(loader, str(stack.get(loader))) == installed
    }
    is_usual = loaded.name in recorded if recorded else not loaded.displaces
    return {} if is_usual else {key: loaded.name}


def stacks_on(results: Path, place: Place) -> list[dict[str, object]]:
    """The last that was stored at each point of the curve."""
    line = place.point.line
    pattern = f"{line}{'' if place.point.commit else '-[0-9]'}*-{curve_id(place.curve)}.jsonl"
    stacks = []
    for path in (results / place.machine).glob(pattern):
        try:
            stacks.append(msgspec.json.decode(read_lines(path)[-1], type=_Row).stack)
        except (OSError, IndexError, UnicodeError, msgspec.DecodeError):
            continue  # reading the history reports the damage
    return stacks
