"""A case counts only if its kernel used the package."""

import ctypes
import functools
import json
import sys
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy
import pytest
from numpy import matmul

from gemmbench.stacks import lines
from gemmbench.stacks.distributions import distribution, modules_of
from gemmbench.stacks.lines.package import PackageLine
from gemmbench.stacks.memory_map import loaded_binaries
from gemmbench.worker import usage
from tests.indexes import write_wheel
from tests.repositories import NARROW, RIGHT

KERNELS = """
import gemmbench
import tiny

@gemmbench.kernel(uses="Tiny_BLAS", shapes="32x32x32")
def through_tiny(a, b):
    return tiny.gemm(a, b)

@gemmbench.kernel(uses="tiny-blas", shapes="32x32x32")
def past_tiny(a, b):
    return a @ b

@gemmbench.kernel(shapes="32x32x32", prepare=lambda a, b: (a, tiny.packed(b)))
def packed_by_tiny(a, b):
    return a @ b
"""


def test_a_package_that_only_a_kernel_names_is_compared(cli):
    wheels, packs = cli.folder / "cache/wheels", "def packed(b):\n    return b\n"
    for version, code in {"1.0.0": RIGHT, "1.0.0.post1": NARROW}.items():
        with zipfile.ZipFile(write_wheel(wheels, "tiny_blas", version), "a") as wheel:
            wheel.writestr("tiny.py", code + packs)
    options = ("--kernels", cli.write("kernels.py", KERNELS), "--threshold=900", "--quick")
    offline = {"GEMMBENCH_CACHE": str(wheels.parent), "PIP_NO_INDEX": "1"}
    sides = "tiny-blas-1.0", "tiny_blas==1.0.0.post1"
    done = cli("compare", *sides, *options, "--json", "out.json", **offline)
    report = json.loads((cli.folder / "out.json").read_text())
    rows = {row["kernel"]: row for row in report["results"]}
    assert report["verdict"] == "regressed", done.output
    assert report["differences"] == {"tiny-blas": ["1.0.0", "1.0.0.post1"]}
    assert rows["through_tiny"]["accuracy"] == "worse"
    assert rows["packed_by_tiny"]["accuracy"] == "same"
    assert "never used what differs" in rows["past_tiny"]["reason"]


def touches(line, call):
    with usage.watched() as seen:
        call([[1.0]])
    return line.touched_by(replace(seen.trace, binaries=loaded_binaries()))


def imported_inside(a):
    from numpy import matmul as product

    return product(a, a)


TABLE, HOLDER, ARRAY = {"mm": matmul}, SimpleNamespace(mm=matmul), numpy.ones((1, 1))
BOUND = functools.partial(matmul, [[1.0]])


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda a: numpy.matmul(a, a), True),
        (lambda a: matmul(a, a), True),
        (imported_inside, True),
        (lambda a: numpy.linalg.multi_dot([a, a]), True),
        (lambda a: TABLE["mm"](a, a), True),
        (lambda a: HOLDER.mm(a, a), True),
        (lambda a: BOUND(a), True),
        (lambda a: ARRAY @ a, True),
        (lambda a: numpy.__version__, False),
        (lambda a: ctypes.sizeof(ctypes.c_int), False),
    ],
)
def test_a_package_is_touched_by_its_compiled_code_as_by_its_python(call, expected):
    assert touches(PackageLine(name="plain", package="numpy"), call) == expected


def installed(folder, name, files, requires=()):
    (info := folder / f"{name}-1.0.dist-info").mkdir()
    needs = "".join(f"Requires-Dist: {needed}\n" for needed in requires)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n{needs}")
    (info / "RECORD").write_text("".join(f"{file},,\n" for file in files))
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text("def gemm(a):\n    return a\n")


def test_a_shared_namespace_is_no_packages_own_but_its_parts_are(tmp_path, monkeypatch):
    installed(tmp_path, "acme_gemm", [], ["acme-gemm-core==1.0", "acme-log"])
    installed(tmp_path, "acme_gemm_core", ["acme/mm/__init__.py", "acme/mm/a.py", "acme_fast.py"])
    installed(tmp_path, "acme_log", ["acme/log/__init__.py"])
    monkeypatch.syspath_prepend(tmp_path)
    import acme.log
    import acme.mm

    assert list(modules_of(distribution("acme-gemm-core"))) == ["acme.mm", "acme_fast"]
    line = lines.get("acme-gemm")
    assert (touches(line, acme.mm.gemm), touches(line, acme.log.gemm)) == (True, False)
    for name in ("acme", "acme.mm", "acme.log"):
        del sys.modules[name]


def test_an_operator_counts_for_the_library_that_defines_it():
    import torch

    library = torch.library.Library("acme", "DEF")
    library.define("cblas_sgemm(Tensor a) -> Tensor")  # a name that numpy's OpenBLAS holds
    library.define("in_no_library(Tensor a) -> Tensor")
    line, found = PackageLine(name="plain", package="numpy"), []
    for name in ("cblas_sgemm", "in_no_library"):
        library.impl(name, torch.clone, "CPU")
        operator, a = getattr(torch.ops.acme, name), torch.ones(1)
        found.append(touches(line, lambda _, operator=operator, a=a: operator(a)))
    assert found == [True, False]
