import json
import subprocess
import sys

import pytest

from gemmbench.backends import registry
from tests.conftest import ROOT
from tests.copies import copy_of_gemmbench, edit
from tests.repositories import Repo

BACKEND = '''
from gemmbench.backends import tiles
from gemmbench.backends.backend import Backend, BuiltIn, Reproducer
from gemmbench.kernels.kernel import kernel

CODE = """
def bind(a, b, out):
    return lambda: torch.cat([rows @ b for rows in a.split({rows})])
"""


@kernel(name="banded", uses="torch")
def banded(a, b):
    import torch

    return torch.cat([rows @ b for rows in a.split(tiles.choose("banded", 0, 1, 1)["rows"])])


BACKEND = Backend([
    BuiltIn.of(
        banded,
        first_tile={"rows": 16},
        candidates={"large": [{"rows": 32}]},
        reproducer=lambda tile, build: Reproducer(CODE.format(**tile)),
    )
])
'''


def asked_of(folder, expression):
    """Of the registry of the gemmbench in that folder, in a new process."""
    imports = "import json, sys; from gemmbench.backends.registry import *"
    script = f"{imports}; print(json.dumps({expression}))"
    return json.loads(subprocess.check_output([sys.executable, "-B", "-c", script], cwd=folder))


def test_listing_the_kernels_imports_none_of_their_libraries():
    loaded = asked_of(ROOT, "builtin() and list(sys.modules)")
    assert not {"torch", "triton", "numpy", "packaging", "msgspec", "pynvml"} & set(loaded)


@pytest.mark.slow
def test_a_new_backend_is_one_file(cli):
    (copy_of_gemmbench(cli.folder) / "backends/banded.py").write_text(BACKEND)
    done = cli.check("-k", "banded", "--shapes", "40x32x48", "--device", "cpu")
    assert (done.returncode, done.rows["banded"]["status"]) == (0, "pass"), done.output
    tried, script = asked_of(
        cli.folder, "[candidates('banded', 'large'), reproducer('banded', {'rows': 8}, None).code]"
    )
    assert tried == [{"rows": 32}] and "a.split(8)" in script


def test_built_in_kernels_stay_on_their_stored_curves():
    """After a real edit to a kernel, delete its row from fingerprints.json."""
    kept = json.loads((ROOT / "gemmbench/backends/fingerprints.json").read_text())["kernels"]
    files = (ROOT / "results").glob("*/*.jsonl")
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    stored = {(row["kernel"], row["fingerprint"]) for row in rows}
    now = {(name, registry.builtin()[name].spec.fingerprint) for name in kept}
    assert now and now - stored == set()


def test_only_an_edit_to_what_a_kernel_computes_starts_a_new_curve(tmp_path):
    backends = copy_of_gemmbench(tmp_path) / "backends"
    for file, old, new in [
        ("numpy/kernels.py", "numpy.matmul(a, b, out=out", "numpy.dot(a, b, out=out"),
        ("cutlass/kernels.py", '"SIMT": True', '"SIMT": False'),
        ("cutlass/sm80_int4.cu", "#include", "#define EDITED\n#include"),
        ("triton/kernels.py", '_modes("tf32x3")', '_modes("ieee")'),
        ("tiles.json", '"block_m": 256', '"block_m": 64'),
        # None of these is part of a kernel.
        ("cutlass/candidates.py", "BYTES = 128", "BYTES = 64"),
        ("triton/candidates.py", "BYTES = 128", "BYTES = 64"),
        ("cutlass/reproducers.py", "def run():", "def run():  # edited"),
        ("triton/reproducers.py", "def run():", "def run():  # edited"),
        ("torch/reproducers.py", "out=out)", "out=out)  # edited"),
    ]:
        edit(backends / file, old, new)
    after = asked_of(tmp_path, "{name: k.spec.fingerprint for name, k in builtin().items()}")
    changed = {name for name, k in registry.builtin().items() if k.spec.fingerprint != after[name]}
    assert changed == {
        "numpy-contiguous",
        "numpy-strided",
        "cutlass-simt",
        "cutlass-sm80-int4",
        "triton-tf32x3",
        "triton-int4",
        "triton-uint4",
    }


@pytest.mark.slow
def test_a_commit_of_gemmbench_supplies_the_built_in_kernels_or_says_why_not(cli):
    repo = Repo(cli.folder / "clone")
    first = repo.commit({"gemmbench/kernels/tiles.json": "{}"})
    repo.git("rm", "-r", "gemmbench")
    kernels = copy_of_gemmbench(repo.folder) / "backends/numpy/kernels.py"
    repo.commit({})
    edit(kernels, "numpy.matmul(a, b, out=out", "numpy.matmul(a, b * 1.01, out=out")
    last = repo.commit({})
    options = ("-k=numpy-contiguous", "--shapes=32x32x32", "--device=cpu", "--json", "out.json")
    done = cli("track", f"{first},HEAD~,HEAD", "--repo=clone", *options)
    report = json.loads((cli.folder / "out.json").read_text())
    assert list(report["not_measured"]) == [f"clone@{first[:10]}"], done.output
    assert "older layout" in report["not_measured"][f"clone@{first[:10]}"]
    assert [change["change"] for change in report["changes"]] == ["broke"]
    assert last[:10] in report["changes"][0]["sentence"]
