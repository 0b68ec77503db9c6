import itertools
import subprocess
import sys

import pytest

from gemmbench.backends import registry, tiles

FILES = {
    "kernels.py": """
import gemmbench
from fingerprint_helper import halve

BLOCK = 32

def split(a):
    return a.split(BLOCK, 1)

@gemmbench.kernel(dtype="float32")
def first(a, b):
    return split(a)

@gemmbench.kernel(dtype="float32")
def second(a, b):
    return halve(gemmbench.load_cuda("mine.cu"))
""",
    "fingerprint_helper.py": "def halve(x):\n    return x / 2\n",
    "mine.cu": '#include "mine.cuh"\nint f() { return 1; }\n',
    "mine.cuh": "#define TILE 64\n",
}


@pytest.fixture
def fingerprints(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    folders = (tmp_path / str(number) for number in itertools.count())

    def of(old="", new=""):
        (folder := next(folders)).mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(old, new))
        return {
            name: k.spec.fingerprint
            for name, k in registry.load_file(folder / "kernels.py").items()
        }

    return of


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("BLOCK = 32", "BLOCK = 64", {"first"}),
        ("BLOCK, 1", "BLOCK, -1", {"first"}),
        ('"float32")\ndef second', '"float16")\ndef second', {"second"}),
        ("x / 2", "x * 0.5", {"second"}),
        ("TILE 64", "TILE 128", {"second"}),
        ("def split(a):", '\n\n# Why.\ndef split(a: int) -> int:\n    """What."""', set()),
        ("int f()", "// Why.\n  int f()", set()),
    ],
)
def test_an_edit_starts_a_new_curve_for_that_kernel_and_no_other(fingerprints, old, new, changed):
    before, after = fingerprints(), fingerprints(old, new)
    assert {name for name in before if before[name] != after[name]} == changed


def test_a_new_tile_starts_a_new_curve_for_that_kernel_and_no_other(monkeypatch):
    before = registry.builtin()
    monkeypatch.setitem(tiles.table(), "cutlass-bf16", {"any any": {"tile_m": 64}})
    after = registry.builtin.__wrapped__()  # past its cache
    assert [name for name in before if before[name].spec != after[name].spec] == ["cutlass-bf16"]


def test_listing_the_built_in_kernels_imports_no_library_under_test():
    code = (
        "import sys, gemmbench.cli.arguments, gemmbench.backends.registry as r; r.builtin(); "
        "print([m for m in ('torch', 'triton', 'numpy') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
