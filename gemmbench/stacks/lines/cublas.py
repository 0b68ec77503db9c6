"""cuBLAS's releases, loaded before torch so that it takes them in place of its own."""

import ctypes
import importlib
import importlib.util
import re
import sys
from pathlib import Path

from gemmbench.model.point import Point
from gemmbench.stacks.distributions import versions_in
from gemmbench.stacks.lines.line import CallTrace, Found, Line
from gemmbench.stacks.memory_map import already_loaded, file_of, loaded_binaries
from gemmbench.support.errors import BrokenStack, UsageError

_FOLDERS = (".", "lib", "lib64", "nvidia/*/lib")
# Kernels of ATen, of the CUTLASS inside torch, of cuDNN and of Inductor. cuBLAS's own names follow
# no rule, so any other launch is taken for one of them.
_OF_OTHERS = re.compile(r"_ZN2at|_ZN7cutlass13device_kernel|_ZN5cudnn|.*_fprop_|triton_")
_given: list[Path] = []  # the libcublas that this process was told to load


class _Cublas(Line):
    def why_not_worth_fetching(self, point: Point) -> str | None:
        major = _cuda_of_torch()
        if major is None:
            return "the installed torch is not built for CUDA, so it uses no cuBLAS"
        if major != point.version[0]:
            return f"the installed torch is built for CUDA {major}, and takes only cuBLAS {major}"
        return None

    def sources_in(self, folder: Path) -> Path:
        if _library_in(folder) is None:
            raise UsageError(f"{folder} holds no libcublas.so.N, here or in lib/ or lib64/.")
        return folder

    def activate(self, *, under_test: bool) -> None:
        libraries = (_library_in(Path(folder)) for folder in sys.path if under_test)
        if library := next(filter(None, libraries), None):
            # Lt first, or libcublas would look for one itself, and might find another release's.
            for path in (library.with_name(library.name.replace("cublas", "cublasLt")), library):
                ctypes.CDLL(str(path), mode=ctypes.RTLD_GLOBAL)
            _given.append(library.resolve())

    def found(self, device: str, *, under_test: bool) -> Found | None:
        """The file in the memory map that holds the code which torch's calls reach."""
        major = _cuda_of_torch() or (_given and _given[0].name.split(".")[2])
        main, lt = (already_loaded(f"lib{name}.so.{major}") for name in ("cublas", "cublasLt"))
        path, lt_path = file_of(main, "cublasGetProperty"), file_of(lt, "cublasLtGetProperty")
        if under_test and not (path and lt_path and [path] == _given):
            raise BrokenStack(
                f"torch takes its cuBLAS from {path or 'nowhere'}, and was given "
                f"{_given[0] if _given else 'none'}"
            )
        if not (main and path):
            return None
        if under_test and lt_path and lt_path.parent != path.parent:
            raise BrokenStack(f"{path} runs on another release's {lt_path}")
        return Found(self.wheel_of(path) or _own_version(main), str(path))

    def wheel_of(self, library: Path) -> str | None:
        """The version of the wheel that it came in. The library itself leaves out the last part."""
        in_wheel = library.match("nvidia/*/lib/*")
        beside = versions_in(library.parents[3]) if in_wheel else {}
        own = self.cuda12_package if library.parts[-3:-2] == ("cublas",) else self.package
        return beside.get(own or "")

    def touched_by(self, call: CallTrace) -> bool:
        on_gpu = importlib.import_module("torch").cuda.is_initialized()
        if not any(binary.name.startswith("libcublas") for binary in loaded_binaries()):
            return False
        if not on_gpu:
            return "ctypes" in call.kinds
        others = [name for name in call.launches if _OF_OTHERS.match(name) or name in call.jitted]
        return not call.launches or len(others) < len(call.launches)


def _library_in(folder: Path) -> Path | None:
    found = [path for below in _FOLDERS for path in folder.glob(f"{below}/libcublas.so.[0-9][0-9]")]
    # An environment may hold both CUDA 12's and 13's.
    return min(found, key=lambda path: path.suffix != f".{_cuda_of_torch()}", default=None)


def _cuda_of_torch() -> int | None:
    """Its major version, read without importing torch."""
    spec = importlib.util.find_spec("torch")
    file = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    text = file.read_text(encoding="utf-8") if file and file.exists() else ""
    match = re.search(r"^cuda\b.*= *['\"](\d+)\.", text, re.MULTILINE)
    return int(match[1]) if match else None


def _own_version(library: ctypes.CDLL) -> str:
    parts = [ctypes.c_int() for _ in ("major", "minor", "patch")]
    for which, part in enumerate(parts):
        library.cublasGetProperty(which, ctypes.byref(part))
    return ".".join(str(part.value) for part in parts)


LINE = _Cublas(
    name="cublas",
    place=7,
    package="nvidia-cublas",
    cuda12_package="nvidia-cublas-cu12",
    oldest="12.1.0",
    module=None,
    large=True,
    lies_under=("torch",),
    rules_out_torch_control=True,
    skips_unused_cases=True,
)
