"""The BLAS that numpy's products really go to, which a version of numpy does not tell."""

import base64
import ctypes
import hashlib
import importlib
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from gemmbench.stacks.distributions import distribution, files_of
from gemmbench.stacks.memory_map import already_loaded, file_of, loaded_binaries

# Wheels rename their OpenBLAS's functions, so that two copies can share a process.
_RENAMINGS = [f"{prefix}{{}}{suffix}" for prefix in ("scipy_", "") for suffix in ("64_", "_64", "")]
_SGEMMS = [form.format(name) for name in ("cblas_sgemm", "sgemm_") for form in _RENAMINGS]
_NUMPY_CORES = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")
_DIGEST = re.compile(r"\([0-9a-f]{8}\)")


class Blas(NamedTuple):
    name: str
    displaces: bool  # it stands in for the copy that a wheel brought, or is preloaded beside it


def under_numpy() -> Blas | None:
    """One that is not the wheel's own has a digest in its name, since builds share versions."""
    importlib.import_module("numpy")
    core = next(filter(None, map(sys.modules.get, _NUMPY_CORES)), None)
    library = already_loaded(str(getattr(core, "__file__", "")))
    sgemm = next((name for name in _SGEMMS if hasattr(library, name)), None)
    # What is preloaded comes before what numpy was linked to.
    linked = (file_of(ctypes.CDLL(None), sgemm) or file_of(library, sgemm)) if sgemm else None
    # One with other names for its functions passes numpy by, but torch may call it.
    preloaded = map(_holder_of_sgemm, os.environ.get("LD_PRELOAD", "").replace(":", " ").split())
    beside = [path for path in dict.fromkeys(preloaded) if path and path != linked]
    numpy = distribution("numpy")
    listed = (numpy and numpy.read_text("RECORD")) or ""
    names, foreign = [], False
    for path in filter(None, [linked, *beside]):
        digest = hashlib.sha256(path.read_bytes()).digest() if path.exists() else b""
        own = bool(digest) and base64.urlsafe_b64encode(digest).decode().rstrip("=") in listed
        names.append(_name(path) if own else f"{_name(path)} ({digest.hex()[:8]:0<8})")
        foreign |= not own
    brought_one = bool(re.search(r"^numpy\.libs/.*blas", listed, re.MULTILINE))
    return Blas(" and ".join(names), bool(beside) or (foreign and brought_one)) if names else None


def is_from_a_wheel(name: str) -> bool:
    return not _DIGEST.search(name)


def brought_by(package: str) -> str | None:
    """A loaded BLAS from the package's own wheel, as scipy has."""
    owner = distribution(package)
    names = (name for name in (files_of(owner) if owner else ()) if "blas" in Path(name).name)
    files = {Path(str(owner.locate_file(name))).resolve() for name in names if owner}
    found = {path for path in files & loaded_binaries() if _holder_of_sgemm(path) == path}
    return " and ".join(sorted(map(_name, found))) or None


def _holder_of_sgemm(name: str | Path) -> Path | None:
    library = already_loaded(name)
    return next(filter(None, (file_of(library, sgemm) for sgemm in _SGEMMS)), None)


def _name(path: Path) -> str:
    library = already_loaded(path)
    for function in (form.format("openblas_get_config") for form in _RENAMINGS):
        if describe := getattr(library, function, None):
            describe.restype = ctypes.c_char_p
            return " ".join(describe().decode().split()[:2])
    if describe := getattr(library, "MKL_Get_Version_String", None):
        describe(text := ctypes.create_string_buffer(256), len(text))
        return "MKL " + "".join(re.findall(r"Version (\S+)", text.value.decode())[:1])
    return path.name
