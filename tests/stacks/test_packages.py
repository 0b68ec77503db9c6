"""Any package as a line: its names, what its releases bring, and real ones from the index."""

import json
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmbench
from gemmbench.asv_plugin import session
from gemmbench.asv_plugin.repo import ReleaseRepo
from gemmbench.model.point import Point
from gemmbench.stacks import index
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.install import stack_with
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.releases import Releases
from gemmbench.stacks.sides import Side
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.workflows.named_packages import packages_named
from gemmbench.workflows.nightly.following import lines_to_follow
from gemmbench.workflows.nightly.settings import settings_of
from tests.indexes import serving, set_pip, write_wheel
from tests.projects import project_with
from tests.repositories import Repo

NAMES = st.lists(st.text("apv019", min_size=1, max_size=4), min_size=1, max_size=3)


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A folder that is the whole index."""
    (folder := tmp_path / "index").mkdir()
    set_pip(monkeypatch, no_index=1, find_links=folder)
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "cache"))
    return folder


@settings(max_examples=40)
@given(NAMES.map("-".join), st.tuples(*[st.integers(0, 99)] * 3), st.integers(-1, 12))
def test_a_packages_point_reads_back_from_its_name(name, version, post):
    point = Point(name, version, post=post)
    assert parse_point(str(point)) == parse_point(f"{name.upper()}=={point.release}") == point


def test_a_post_release_lies_between_its_release_and_the_next():
    texts = ["a-1.0.0", "a-1.0.0.post0", "a-1.0.0.post2", "a-1.0.0.post10", "a-1.0.0.1", "a-1.0.1"]
    assert list(map(str, sorted(map(parse_point, reversed(texts))))) == texts


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("msgspek-0.18.6", "Did you mean msgspec"),
        ("tiny-blaz-1.0..", "Did you mean tiny-blas"),
        ("yaml==6.0.1", "Name its package, pyyaml"),
        ("../up-1.0", "not a release"),
    ],
)
def test_a_typo_asks_no_index_and_installs_nothing(text, says, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "listing_of", pytest.fail)
    catalog = Catalog(tmp_path, named=lambda: ["tiny-blas"])
    for name in (catalog.resolve, catalog.point):
        with pytest.raises(UsageError, match=says):
            name(text.removesuffix("..") if name == catalog.point else text)


def test_a_built_in_line_wins_over_a_revision_and_that_over_a_package(tmp_path):
    repo = Repo(tmp_path / "repo")
    commit = repo.commit({"a": "1"})
    for name in ("numpy-2.3.0", "msgspec-0.18.6", "packaging"):
        repo.git("branch", name)
    catalog = Catalog(tmp_path, {"repo": str(repo.folder)})
    assert catalog.point("numpy-2.3.0") == Point("numpy", (2, 3, 0))
    assert catalog.point("msgspec-0.18.6").commit == catalog.point("packaging").commit == commit
    assert catalog.point("msgspec-0.19.0") == Point("msgspec", (0, 19, 0))
    assert catalog.point("nvidia-cuda-nvcc-cu12==12.8.93") == Point("ptxas", (12, 8, 93))
    assert list(map(str, Side.parse("A=1 msgspec-0.19", catalog).points)) == ["msgspec-0.19.0"]


def test_uses_takes_any_package_but_not_a_slip_in_a_built_in_name():
    made = gemmbench.kernel(uses=["torchao", "Opt_Einsum", "nvidia-cutlass-dsl"])(lambda a, b: a)
    assert made.spec.uses == ("torchao", "opt-einsum", "cutlass-dsl")
    for text, says in [("tritn", "Did you mean triton"), ("scipy>=1", "names of lines")]:
        with pytest.raises(UsageError, match=says):
            gemmbench.kernel(uses=text)


def test_uses_is_read_from_a_file_that_cannot_be_imported_yet(tmp_path):
    (tmp_path / "more.py").write_text('common = {"uses": ["torchao"]}')
    (file := tmp_path / "kernels.py").write_text(
        'import absent\nfrom more import common\nLIB = "Flashinfer_Python"\nf(uses=(LIB, "a"))'
    )
    for name in ("torchao", "flashinfer-python", "a"):
        assert name in packages_named(None, file)


def test_a_release_brings_what_it_needs_and_never_torch(wheels):
    needs = ["tiny_core>=2", "msgspec", "torch==1.0", "absent; extra == 'all'"]
    write_wheel(wheels, "tiny", "1.0.0", "import tiny_core\nraise OSError('old ABI')", needs)
    write_wheel(wheels, "tiny", "1.1.0", "import tiny_core", needs[:2])
    write_wheel(wheels, "tiny_core", "2.0.0", requires=["tiny_leaf"])
    for name in ("tiny_leaf", "torch"):
        write_wheel(wheels, name, "1.0")
    with pytest.raises(Unavailable, match=r"torch==1\.0, and torch is never replaced.*old ABI"):
        stack_with([parse_point("tiny-1.0.0")])
    stack = stack_with([parse_point("tiny-1.1.0")])
    assert stack.brought == {"tiny-core": "2.0.0", "tiny-leaf": "1.0"}
    assert not list(wheels.parent.glob("cache/*/torch*")) + list(wheels.parent.glob("*/*/*/torch"))


def test_a_release_that_is_yanked_later_is_marked_and_passed_over(wheels, tmp_path, monkeypatch):
    names = [write_wheel(wheels, "tiny", f"1.{minor}.0").name for minor in range(3)]

    def resolved(text, yanked):
        with serving(wheels, yanked=yanked) as address:
            set_pip(monkeypatch, index_url=f"http://{address}/simple")
            return [p.release for p in Catalog(tmp_path, named=lambda: ["tiny"]).resolve(text)]

    assert resolved("tiny-latest", {}) == ["1.2.0"]
    assert resolved("tiny", {names[2]: "wrong sums"}) == ["1.0.0", "1.1.0"]
    assert Releases(tmp_path).yanked == {Point("tiny", (1, 2, 0)): "wrong sums"}
    assert resolved("tiny-1.1..tiny-1.2", {names[2]: "wrong sums"}) == ["1.1.0", "1.2.0"]
    assert resolved("tiny-1.1..", {}) == ["1.1.0", "1.2.0"]


def test_a_night_follows_the_installed_packages_that_kernels_name(wheels, tmp_path):
    write_wheel(wheels, "pyyaml", "99.0.0")
    write_wheel(wheels, "tiny", "1.0.0")
    project = project_with(tmp_path, uses=("yaml", "tiny"))
    (line,) = lines_to_follow(project, settings_of({}), [], doubts := [])
    assert (line.name, str(line.points[-1]), len(line.points)) == ("pyyaml", "pyyaml-99.0.0", 2)
    assert line.cases and not doubts


def test_asv_takes_a_package_for_a_branch(wheels, tmp_path, monkeypatch):
    for version in ("99.0.0", "99.0.0.post1"):
        write_wheel(wheels, "msgspec", version)
    project = project_with(tmp_path, uses=("msgspec",))
    monkeypatch.setattr(session, "_current", session.Session(project))
    (repo := ReleaseRepo("", "")).pull()
    hashes = repo.get_hashes_from_range("msgspec-99..")
    assert list(map(repo.get_name_from_hash, hashes)) == ["msgspec-99.0.0.post1", "msgspec-99.0.0"]
    assert repo.get_hash_from_name("msgspec") == repo.get_branch_commits("msgspec")[0] == hashes[0]


def test_a_packages_kernels_choose_its_device(tmp_path, monkeypatch):
    monkeypatch.setattr("gemmbench.stacks.stack.find_gpu", SimpleNamespace)
    monkeypatch.setattr("gemmbench.stacks.stack.installed_version", lambda name: "2.11.0")
    for devices, chosen in [(("cpu",), "cpu"), (("cpu", "cuda"), "cuda")]:
        assert project_with(tmp_path, uses=("scipy",), devices=devices).device_of("scipy") == chosen


# scipy 1.17.0 removed linalg.kron.
SCIPY = """
import gemmbench
import scipy.linalg
import torch

@gemmbench.kernel(uses="scipy", shapes="32x32x32", devices="cpu")
def with_kron(a, b):
    same_a = scipy.linalg.kron(a.numpy(), a.new_ones(1, 1).numpy())
    return torch.from_numpy(scipy.linalg.blas.sgemm(1.0, b.numpy().T, same_a.T).T)

@gemmbench.kernel(shapes="32x32x32", devices="cpu")
def without_scipy(a, b):
    return a @ b
"""


@pytest.mark.index
@pytest.mark.skipif(sys.version_info < (3, 11), reason="scipy 1.16 needs Python 3.11")
def test_real_releases_of_scipy_are_tracked_and_bisected(cli):
    options = ("--kernels", cli.write("kernels.py", SCIPY), "--quick", "--json", "out.json")
    done = cli("track", "scipy-1.16.3..scipy-1.17.0", *options)
    (change,) = json.loads((cli.folder / "out.json").read_text())["changes"]
    step = {"kernel": "with_kron", "before": "scipy-1.16.3", "after": "scipy-1.17.0"}
    assert step.items() <= change.items() and change["change"] == "broke", done.output
    assert "it never used scipy (without_scipy)" in done.output
    (stored,) = cli.folder.glob("results/*/scipy-1.16.3-*.jsonl")
    stack = json.loads(stored.read_text().splitlines()[0])["stack"]
    assert stack["scipy"] == "1.16.3" and stack["scipy-blas"].startswith("OpenBLAS 0.3.")

    done = cli("bisect", "scipy-1.16.3", "scipy-1.17.1", "-k", "with_kron", *options)
    found = json.loads((cli.folder / "out.json").read_text())
    assert step.items() <= found.items() and done.returncode == 0, done.output
