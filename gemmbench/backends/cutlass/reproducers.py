"""A CUTLASS kernel as plain Python: its .cu files, and a script that builds and calls them."""

import re
from pathlib import Path

from gemmbench.backends.backend import Reproducer, WriteReproducer
from gemmbench.backends.cuda.library import RUN_TIME_SETTINGS
from gemmbench.backends.cutlass.features import SWITCHES
from gemmbench.model.measurement import Tile
from gemmbench.stacks.builds import Build, local_files

_USAGE = "It builds against `CUTLASS_DIR`, or a CUTLASS folder given as its argument."
_CODE = '''import ctypes
import subprocess
import tempfile

FLAGS = {flags!r}
# Each of these is defined as 1 if that header of CUTLASS's holds that text, and else as 0.
SWITCHES = {switches!r}


class Call(ctypes.Structure):
    """As in call.cuh. Only a grouped kernel reads on to `groups`."""

    _fields_ = [(name, ctypes.c_void_p) for name in "a b out first second workspace".split()] + [
        (name, ctypes.c_int)
        for name in "m n k group swizzle along_m splits processors groups".split()
    ]


def build():
    """Against the CUTLASS named on the command line, or by CUTLASS_DIR, or installed by pip."""
    root = sys.argv[1] if sys.argv[1:] else os.environ.get("CUTLASS_DIR")
    if root is None:
        import cutlass_library

        root = cutlass_library.source_path
    if root.endswith(".so"):
        return ctypes.CDLL(os.path.abspath(root))
    flags = [*FLAGS, f"-I{{root}}/include", f"-I{{root}}/tools/util/include"]
    for name, header, text in SWITCHES:
        path = Path(root, "include/cutlass", header)
        flags.append(f"-D{{name}}={{int(path.is_file() and text.encode() in path.read_bytes())}}")
    with tempfile.TemporaryDirectory() as scratch:
        library = f"{{scratch}}/kernel.so"
        subprocess.run(["nvcc", *flags, HERE / {source!r}, "-o", library], check=True)
        return ctypes.CDLL(library)


def bind(a, b, *extras, out):
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)  # which CUTLASS before 3.5.1 calls directly
    library = build()
    library.gemm_workspace.restype, library.gemm_run.restype = ctypes.c_size_t, ctypes.c_char_p
    call = Call(*(tensor.data_ptr() for tensor in (a, b, out, *extras)), **{settings!r})
    (call.m, call.k), call.n = a.shape, out.shape[1]
    call.groups = len(b) if b.dim() == 3 else 1
    call.processors = torch.cuda.get_device_properties(a.device).multi_processor_count
    size = library.gemm_workspace(ctypes.byref(call))
    workspace = torch.empty(size, dtype=torch.uint8, device=a.device)

    def run():
        call.workspace = workspace.data_ptr()
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := library.gemm_run(ctypes.byref(call), stream):
            raise RuntimeError(error.decode())
        return out

    return run
'''


def compiled(*, group: int) -> WriteReproducer:
    def write(tile: Tile, build: Build | None) -> Reproducer:
        assert build is not None
        settings = {key: tile.get(key, default) for key, default in RUN_TIME_SETTINGS.items()}
        # The script sets the switches itself, so that it builds on both sides of a change of API.
        flags, switches = [], []
        for flag in build.all_flags:
            if switch := next((s for s in SWITCHES if flag.startswith(f"-D{s.name}=")), None):
                switches.append(tuple(switch))
            else:
                flags.append(flag)
        code = _CODE.format(
            flags=flags,
            switches=switches,
            source=build.source.name,
            settings={"group": group, **settings},
        )
        files = {path.name: _flattened(path) for path in local_files(build.source)}
        return Reproducer(code, files, packed=True, usage=_USAGE)

    return write


def _flattened(path: Path) -> str:
    """The files all go in one folder, so an include from another folder loses its path."""
    return re.sub(r'(#include ")\.\./\w+/', r"\1", path.read_text(encoding="utf-8"))
