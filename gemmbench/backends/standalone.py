"""Built-in kernels written out as plain Python, for people who do not have gemmbench."""

import re
from pathlib import Path
from typing import NamedTuple

from gemmbench.backends.cuda.library import RUN_TIME_SETTINGS
from gemmbench.model.measurement import Tile
from gemmbench.model.spec import Spec
from gemmbench.stacks.builds import Build, local_files


class Standalone(NamedTuple):
    code: str  # defines bind(*inputs, out), which returns the call to check and to time
    files: dict[str, str]  # that go beside it
    packed: bool = False  # whether the inputs are saved after the kernel's own packing


_NUMPY = """import numpy


def bind(a, b, out):
    a, b, result = a.numpy(), b.numpy(), out.numpy()
    return lambda: torch.from_numpy(numpy.matmul(a, b, out=result))
"""
_TORCH = """torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {tf32}
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def bind(a, b, *factors, out):
    {body}
"""
_TORCH_BODIES = {
    "mm": "return lambda: torch.mm(a, b, out=out)",
    "conv": """image, filters = a[None, :, None].permute(0, 3, 1, 2), b.t()[:, :, None, None]
    return lambda: torch.nn.functional.conv2d(image, filters)[0, :, :, 0].t()""",
    "fp8": """options = dict(out_dtype=out.dtype, use_fast_accum={fast})
    return lambda: torch._scaled_mm(a, b, *factors, **options)""",
    "int4": """codes = (b.t() + 8).to(torch.uint8).contiguous()
    packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    both = torch.stack(factors, dim=2)
    return lambda: torch._weight_int4pack_mm(a, packed, {group}, both)""",
}
_TRITON = """from {module} import {launch}


def bind(a, b, *factors, out):
    return lambda: {launch}({arguments}) or out
"""
_CUDA = '''import ctypes
import os
import subprocess
import tempfile

FLAGS = {flags!r}


class Call(ctypes.Structure):
    """As in call.cuh."""

    _fields_ = [(name, ctypes.c_void_p) for name in "a b out first second workspace".split()] + [
        (name, ctypes.c_int) for name in "m n k group swizzle along_m splits processors".split()
    ]


def build():
    """Against the CUTLASS named on the command line, or by CUTLASS_DIR, or installed by pip."""
    root = sys.argv[1] if sys.argv[1:] else os.environ.get("CUTLASS_DIR")
    if root is None:
        import cutlass_library

        root = cutlass_library.source_path
    if root.endswith(".so"):
        return ctypes.CDLL(os.path.abspath(root))
    includes = [f"-I{{root}}/include", f"-I{{root}}/tools/util/include"]
    with tempfile.TemporaryDirectory() as scratch:
        library = f"{{scratch}}/kernel.so"
        subprocess.run(["nvcc", *FLAGS, *includes, HERE / {source!r}, "-o", library], check=True)
        return ctypes.CDLL(library)


def bind(a, b, *factors, out):
    library = build()
    library.gemm_workspace.restype, library.gemm_run.restype = ctypes.c_size_t, ctypes.c_char_p
    call = Call(*(tensor.data_ptr() for tensor in (a, b, out, *factors)), **{settings!r})
    (call.m, call.k), call.n = a.shape, out.shape[1]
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


def standalone(spec: Spec, tile: Tile, build: Build | None) -> Standalone | None:
    """None for a known case, which is more than one call of its library."""
    if spec.shapes:
        return None
    if build:
        settings = {key: tile.get(key, default) for key, default in RUN_TIME_SETTINGS.items()}
        code = _CUDA.format(
            flags=list(build.all_flags),
            source=build.source.name,
            settings={"group": spec.group, **settings},
        )
        files = {path.name: _flattened(path) for path in local_files(build.source)}
        return Standalone(code, files, packed=True)
    if spec.uses == ("triton",):
        return _triton(spec, tile)
    if spec.uses == ("numpy",):
        return Standalone(_NUMPY, {})
    family = next((word for word in _TORCH_BODIES if word in spec.name), "mm")
    body = _TORCH_BODIES[family].format(fast=spec.fast_accumulation, group=spec.group)
    return Standalone(_TORCH.format(tf32=spec.precision == "tf32", body=body), {})


def _triton(spec: Spec, tile: Tile) -> Standalone:
    from gemmbench.backends.triton.kernels import modes_of

    module, launch = (
        ("tma", "launch_persistent") if "tma" in spec.name else ("portable", "launch_dense")
    )
    arguments = f"a, b, factors, out, {tile!r}, **{modes_of(spec)!r}"
    if spec.weights:
        launch, arguments = "launch_int4", f"a, b, *factors, out=out, tile={tile!r}"
    files = {}
    for name in dict.fromkeys(("portable.py", f"{module}.py")):
        text = (Path(__file__).with_name("triton") / name).read_text(encoding="utf-8")
        text = text.replace("from gemmbench.model.measurement import Tile", "Tile = dict")
        files[name] = text.replace("gemmbench.backends.triton.", "")
    code = _TRITON.format(module=module, launch=launch, arguments=arguments)
    return Standalone(code, files, packed=True)


def _flattened(path: Path) -> str:
    return re.sub(r'(#include ")\.\./\w+/', r"\1", path.read_text(encoding="utf-8"))
