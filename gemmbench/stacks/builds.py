"""Compiling .cu files, cached by content: source, headers in use, flags and nvcc.

    builds/<source, flags and nvcc>/<headers>.so
    builds/<source, flags and nvcc>/<headers>.headers    the headers that this build read

A CUTLASS that changed none of a build's headers reuses it. No key holds a path, so builds can be
made on one machine and used on another.
"""

import functools
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gemmbench.stacks.cache import cache_dir
from gemmbench.support.errors import Unsupported
from gemmbench.support.files import locked, replacing, write_text
from gemmbench.support.processes import run_tethered

COMPILE_LIMIT_SECONDS = 1800
_FLAGS = (
    *("-std=c++17", "-O3", "-DNDEBUG", "--expt-relaxed-constexpr"),
    *("-shared", "-Xcompiler=-fPIC"),
)
_CUTLASS_INCLUDES = ("include", "tools/util/include")
_HEADER_SUFFIXES = (".h", ".hpp", ".inl", ".cuh")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class BuildError(Exception):
    def __init__(self, source: Path, log: str) -> None:
        errors = [line for line in log.splitlines() if "error" in line] or log.splitlines() or [""]
        super().__init__(f"{source.name} does not build: {errors[0].strip()[-400:]}")
        self.log = log


class Target(NamedTuple):
    arch: int  # 90 for sm_90
    cutlass: Path | None  # the folder that holds include/


@dataclass(frozen=True)
class Build:
    source: Path
    target: Target
    flags: tuple[str, ...] = ()
    # How long it takes, as a rank. The longest start first, so that no core idles at the end.
    slowness: int = field(default=0, compare=False)

    @property
    def all_flags(self) -> tuple[str, ...]:
        # The "a" unlocks the instructions that only that architecture has.
        arch = f"{self.target.arch}{'a' if self.target.arch >= 90 else ''}"
        return (*_FLAGS, f"-gencode=arch=compute_{arch},code=sm_{arch}", *self.flags)

    @property
    def _folder(self) -> Path:
        if nvcc_version() is None:
            raise Unsupported("needs nvcc, on PATH or under CUDA_HOME")
        key = _digest([cuda_source(self.source), *self.all_flags, str(nvcc_version())])
        return cache_dir("builds", f"{self.source.stem}-{key}")

    def cached(self) -> Path | None:
        for listing in self._folder.glob("*.headers"):
            if self._headers_key(listing.read_text().splitlines()) == listing.stem:
                library = listing.with_suffix(".so")
                if library.exists():
                    return library
        return None

    def ensure(self) -> Path:
        if library := self.cached():
            return library
        lock = cache_dir("locks", _digest([self._folder.name, str(self.target.cutlass)]))
        with locked(lock):
            return self.cached() or self._compile()

    def _compile(self) -> Path:
        root = self.target.cutlass
        includes = [f"-I{root / folder}" for folder in _CUTLASS_INCLUDES] if root else []
        with tempfile.TemporaryDirectory(prefix="gemmbench-") as scratch:
            output, rules = Path(scratch, "out.so"), Path(scratch, "out.d")
            command = [str(find_nvcc()), *self.all_flags, *includes, str(self.source)]
            try:
                done = run_tethered(
                    [*command, "-o", str(output), "-MMD", "-MF", str(rules)],
                    timeout=COMPILE_LIMIT_SECONDS,
                    env={**os.environ, "TMPDIR": scratch},
                )
            except subprocess.TimeoutExpired:
                raise BuildError(self.source, f"nvcc took over {COMPILE_LIMIT_SECONDS} s") from None
            if done.returncode:
                raise BuildError(self.source, done.stdout)
            headers = self._headers_read(rules.read_text())
            library = self._folder / f"{self._headers_key(headers)}.so"
            with replacing(library) as partial:
                shutil.copy(output, partial)
        write_text(library.with_suffix(".headers"), "\n".join(headers))
        return library

    def _headers_read(self, rules: str) -> list[str]:
        """CUTLASS's headers relative to its root, and any that -I flags led to by full path."""
        words = re.split(r"(?<!\\)\s+", rules.replace("\\\n", " ").split(":", 1)[1].strip())
        paths = {Path(word.replace("\\ ", " ")).resolve() for word in words}
        paths -= set(local_files(self.source))
        root = self.target.cutlass and self.target.cutlass.resolve()
        headers = []
        for path in paths:
            if root and path.is_relative_to(root):
                headers.append(str(path.relative_to(root)))
            elif any(flag.startswith(("-I", "--include")) for flag in self.flags):
                headers.append(str(path))
        return sorted(headers)

    def _headers_key(self, headers: Iterable[str]) -> str:
        """Of hundreds of headers for each cached release, on which pathlib would take seconds."""
        root = str(self.target.cutlass or "/")
        return _digest(f"{name} {_file_digest(os.path.join(root, name))}" for name in headers)  # noqa: PTH118


def older_cutlass_flags() -> tuple[str, ...]:
    """CUDA 13 dropped two names that CUTLASS 3.5 uses. sm90.cuh does this for our own kernels."""
    if int((nvcc_version() or "0").split(".")[0]) < 13:
        return ()
    names = ("PFN_cuTensorMapEncodeTiled", "PFN_cuTensorMapEncodeIm2col")
    return tuple(f"-D{name}={name}_v12000" for name in names)


def cuda_source(path: Path) -> str:
    """A source and the files beside it that it includes, without comments or spacing."""
    texts = [file.read_text(errors="replace") for file in local_files(path)]
    bare = _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", "\n".join(texts))
    return "\n".join(line.strip() for line in bare.splitlines() if line.strip())


def tree_digest(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.suffix in _HEADER_SUFFIXES)
    return _digest(f"{path.relative_to(folder)} {_file_digest(str(path))}" for path in files)


def local_files(source: Path) -> list[Path]:
    files = [source.resolve()]
    for file in files:
        text = file.read_text(errors="replace")
        for name in re.findall(r'^\s*#\s*include\s*"(.+?)"', text, re.MULTILINE):
            included = (file.parent / name).resolve()
            if included.is_file() and included not in files:
                files.append(included)
    return files


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def _file_digest(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return "missing"
    return _content_digest(path, status.st_mtime_ns, status.st_size)


@functools.cache
def _content_digest(path: str, *_version: int) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@functools.cache
def find_nvcc() -> str | None:
    homes = (os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH"))
    candidates = [*(f"{home}/bin/nvcc" for home in homes if home), "nvcc"]
    return next(filter(None, map(shutil.which, [*candidates, "/usr/local/cuda/bin/nvcc"])), None)


@functools.cache
def nvcc_version() -> str | None:
    if (nvcc := find_nvcc()) is None:
        return None
    banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    match = re.search(r"V(\d+\.\d+\.\d+)", banner)
    return match[1] if match else None
