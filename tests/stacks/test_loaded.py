"""What lies under the kernels is proved from the process that loaded it: with no torch, so fast."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

from gemmbench import store
from gemmbench.model.measurement import Measurement
from gemmbench.stacks import lines
from gemmbench.stacks.blas import Blas
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.differences import Loaded, differences
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.lines.line import CallTrace
from gemmbench.stacks.stack import Stack, curve_of
from gemmbench.support.errors import BrokenStack
from gemmbench.timing.controls import controls_for
from tests.conftest import ROOT
from tests.projects import project_with

START = f"""
import json, sys
sys.path.insert(0, {str(ROOT)!r})
from gemmbench.stacks import lines
from gemmbench.worker import libraries, usage
libraries.put_in_place(*json.loads(sys.argv[1]))
"""


def in_stack(stack, code):
    """Starts as a worker does, and returns what the code leaves in `answer`."""
    script = f"{START}\n{code}\nprint(json.dumps(answer))"
    command = [sys.executable, "-c", script, json.dumps([stack.paths, stack.watched])]
    done = subprocess.run(command, env=stack.environment("cpu"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def stack_of(overlays, **more):
    points = {parse_point(name): folder for name, folder in overlays.items()}
    return Stack(tuple(points), {point.line: folder for point, folder in points.items()}, **more)


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


NEW_LINE = """
from gemmbench.stacks.lines.line import Line

LINE = Line(name="tiny", package="tiny-blas", module="tiny")
"""
WITH_A_NEW_LINE = """
lines.__path__.append({!r})
lines._built_in.cache_clear()
import tiny
with usage.watched() as seen:
    tiny.gemm()
answer = [str(lines.parse_point("tiny_blas==1.0")), seen.libraries([], [])]
"""


def test_a_built_in_line_is_one_file(tmp_path):
    write(tmp_path / "lines/tiny.py", NEW_LINE)
    write(tmp_path / "overlay/tiny/__init__.py", "def gemm(): pass")
    stack = Stack(overlays={"tiny": tmp_path / "overlay"})
    answer = in_stack(stack, WITH_A_NEW_LINE.format(str(tmp_path / "lines")))
    assert answer == ["tiny-1.0.0", ["tiny", "torch"]]


def test_a_second_openblas_under_the_same_numpy_gets_a_curve_of_its_own(tmp_path, monkeypatch):
    own = next(Path(numpy.__file__).parents[1].glob("numpy.libs/*openblas*"), None)
    if own is None:
        pytest.skip("needs numpy's own wheel")
    point = parse_point("numpy-2.3.0")
    usual = project_with(tmp_path).place(point)
    assert usual.curve == curve_of("numpy", "cpu")  # as the first release stored it
    for library in own.parent.iterdir():
        shutil.copy(library, tmp_path)
    (second := tmp_path / own.name).write_bytes(own.read_bytes() + b"another build")
    monkeypatch.setenv("LD_PRELOAD", str(second))
    named = in_stack(Stack(), "answer = libraries.found('cpu')['blas'].version")
    assert named.startswith("OpenBLAS 0.")
    assert project_with(tmp_path).place(point).curve == usual.curve | {"blas": named}


def test_the_usual_curve_belongs_to_the_first_blas_recorded_on_it(tmp_path, monkeypatch):
    """As with conda's numpy, which brings none."""

    def place(name):
        found = Blas(name, displaces=False)
        monkeypatch.setattr("gemmbench.workflows.blas_curves.installed_blas", lambda _: found)
        return project_with(tmp_path).place(parse_point("scipy-1.16.3"))

    def record(**stack):
        m = Measurement(kernel="mine", problem="8x8x8", stack=stack)
        store.add(tmp_path / "results", usual, [m])

    usual = place("MKL")
    record(numpy=numpy.__version__)
    assert place("BLIS") == usual
    record(numpy="1.26.4", blas="OpenBLAS of the numpy that this scipy brought")
    assert place("MKL") == usual
    record(numpy=numpy.__version__, blas="MKL")
    assert (place("MKL"), place("BLIS").curve) == (usual, usual.curve | {"blas": "BLIS"})


def test_a_blas_is_a_difference_unless_it_came_with_another_numpy():
    def between(*records):
        sides = (Loaded("", Stack(), record | {"variables": {}}, {}, None) for record in records)
        found = differences(*sides)
        return list(found.listed), found.changed

    old = {"numpy": "2.2.6", "blas": "OpenBLAS 0.3.29"}
    assert between(old, {"numpy": "2.3.5", "blas": "OpenBLAS 0.3.30"}) == (["numpy"], {"numpy"})
    assert between(old, old | {"blas": "OpenBLAS 0.3.29 (0bd815d0)"}) == (["blas"], None)


ASSEMBLE = """
import triton
from triton.backends.compiler import GPUTarget
from gemmbench.support.errors import Unsupported
from copies import copy

source = triton.compiler.ASTSource(copy, {"a": "*fp32"})
line = lines.get("ptxas")
answer = line.found("cpu", under_test=True)._asdict()
try:
    with usage.watched() as seen:
        triton.compile(source, target=GPUTarget("cuda", 90, 32))
    answer["used"] = line.touched_by(seen.trace)
    seen.trace.cubins = {b"Cuda compilation tools, release 99.1, V99.1.7"}
    answer["with_anothers_code"] = line.touched_by(seen.trace)
except Unsupported as reason:
    answer["skipped"] = str(reason)
"""
COPY = """
import triton
import triton.language as tl

@triton.jit
def copy(a):
    tl.store(a + 1, tl.load(a))
"""


@pytest.fixture
def assembled(tmp_path):
    """With an assembler that notes its runs, and hands them to one of Triton's own."""
    triton = pytest.importorskip("triton")
    real = Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"
    write(tmp_path / "copies.py", COPY)

    def run(release):
        banner = f"Cuda compilation tools, release {release}, V{release}.1" if release else ""
        script = f'[ "$1" = --version ] && echo "{banner}" && exit\ntouch "$0.ran"\n{real} "$@"'
        write(tmp_path / "nvidia/cu13/bin/ptxas", f"#!/bin/sh\n{script}\n").chmod(0o755)
        stack = stack_of({"ptxas-12.4.1": tmp_path}, variables={"TRITON_CACHE_DIR": str(tmp_path)})
        return stack, in_stack(stack, ASSEMBLE), any(tmp_path.rglob("ptxas.ran"))

    return run


def test_triton_runs_the_ptxas_that_it_is_given(assembled):
    stack, answer, ran = assembled("12.4")
    stack.check_origins({"ptxas": answer["origin"]})
    assert ran and (answer["version"], answer["with_anothers_code"]) == ("12.4.1", False)
    assert answer["used"] and not stack.torch_varies


def test_a_ptxas_that_triton_passes_by_in_silence_is_an_error(assembled):
    stack, answer, ran = assembled("")
    with pytest.raises(BrokenStack, match="ptxas was loaded from Triton's own copy"):
        stack.check_origins({"ptxas": answer["origin"]})
    assert not ran


def test_a_triton_that_rejects_a_ptxas_is_a_skip_with_its_reason(assembled):
    assert "cannot use ptxas 9.2.1: Triton only support" in assembled("9.2")[1]["skipped"]


def compiled(path, code, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", f"-Wl,-soname,{path.name}", *flags]
    subprocess.run([*command, "-o", path], input=code, text=True, check=True)
    return path


def cublas_wheel(folder, version):
    """Each library of it says which minor release it is."""
    write(folder / f"nvidia_cublas-{version}.dist-info/METADATA")
    code = "int {}GetProperty(int which, int *value) {{ *value = {}; return 0; }}"
    return [
        compiled(folder / f"nvidia/cu13/lib/lib{name}.so.13", code.format(name, version[3]))
        for name in ("cublas", "cublasLt")
    ]


CALL_CUBLAS = """
import ctypes
minor = ctypes.CDLL({!r}).call()
try:
    answer = [minor, *lines.get("cublas").found("cuda", under_test="cublas" in sys.argv[1])]
except Exception as error:
    answer = [minor, str(error)]
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_torch_loads_the_cublas_that_it_is_given(tmp_path):
    """A stand-in for torch, linked to its own cuBLAS by path as the real one is."""
    own, given = cublas_wheel(tmp_path / "a", "13.1.0.3"), cublas_wheel(tmp_path / "b", "13.4.1.1")
    code = "int cublasGetProperty(); int call() { int v; cublasGetProperty(1, &v); return v; }"
    flags = ("-Wl,--no-as-needed", *own, f"-Wl,--disable-new-dtags,-rpath,{own[0].parent}")
    script = CALL_CUBLAS.format(str(compiled(tmp_path / "libtorch_cuda.so", code, *flags)))
    write(tmp_path / "site/torch/__init__.py")
    write(tmp_path / "site/torch/version.py", "cuda: Optional[str] = '13.0'")
    site, overlay = {"PYTHONPATH": str(tmp_path / "site")}, {"cublas-13.4.1.1": tmp_path / "b"}

    assert in_stack(Stack(variables=site), script) == [1, "13.1.0.3", str(own[0])]
    assert in_stack(stack_of(overlay, variables=site), script) == [4, "13.4.1.1", str(given[0])]
    preloading = stack_of(overlay, variables=site | {"LD_PRELOAD": str(own[0])})
    assert in_stack(preloading, script) == [
        1,
        f"torch takes its cuBLAS from {own[0]}, and was given {given[0]}",
    ]


def test_the_cublas_line_takes_only_its_own_kernels_and_another_control(tmp_path, monkeypatch):
    line, module = lines.get("cublas"), "gemmbench.stacks.lines.cublas"
    monkeypatch.setattr(f"{module}.loaded_binaries", lambda: {Path("libcublas.so.13")})
    monkeypatch.setattr(f"{module}._cuda_of_torch", lambda: 13)
    monkeypatch.setattr("torch.cuda.is_initialized", lambda: True)
    others = ["_ZN2at6native30tinygemm_m16n8k16_chunk_kernel", "dense_gemm"]
    for last, used in [("nvjet_sm90_tst_128x64", True), ("triton_mm", False)]:
        assert line.touched_by(CallTrace(launches=[*others, last], jitted={"dense_gemm"})) == used
    assert "built for CUDA 13" in line.why_not_worth_fetching(parse_point("cublas-12.8.4.1"))
    spec = project_with(tmp_path).suites[0].specs[0]
    varies = stack_of({"cublas-13.1.0.3": tmp_path}).torch_varies
    (control,) = controls_for(spec, "cuda", torch_varies=varies)
    assert control.spec.name == "plain-cuda-bfloat16"


BOTH_CUTLASSES = """
import cutlass, cutlass.cute
from gemmbench.stacks.cutlass import owning_its_name, python_interface

def used(call):
    with usage.watched() as seen:
        call()
    return [name for name in ("cutlass", "cutlass-dsl") if lines.get(name).touched_by(seen.trace)]

def interface():
    with owning_its_name(python_interface()):
        __import__(python_interface().name).run()

answer = [used(cutlass.cute.run), used(interface), used(__import__("cutlass").cute.run)]
"""


@pytest.mark.parametrize("interface", ["cutlass", "cutlass_cppgen"])
def test_cute_dsl_and_cutlass_are_told_apart(interface, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path))
    headers, dsl, run = cache_dir("overlays", "headers"), tmp_path / "dsl", "def run(): pass"
    write(headers / "cutlass_library/source/include/cutlass/cutlass.h")
    write(headers / interface / "op/gemm.py")
    write(headers / interface / "__init__.py", run)
    write(dsl / "nvidia_cutlass_dsl/packages/cutlass/__init__.py")
    write(dsl / "nvidia_cutlass_dsl/packages/cutlass/cute/__init__.py", run)
    write(dsl / "dsl.pth", "nvidia_cutlass_dsl/packages")
    write(dsl / "nvidia_cutlass_dsl-4.3.5.dist-info/METADATA", "Name: dsl\nVersion: 4.3.5")
    # As if it were installed: behind the overlay, and not under test.
    stack = Stack((parse_point("cutlass-3.8.0"),), {"cutlass": headers, "site": dsl})
    assert in_stack(stack, BOTH_CUTLASSES) == [["cutlass-dsl"], ["cutlass"], ["cutlass-dsl"]]
