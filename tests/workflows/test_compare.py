import json
import zipfile

import pytest

from tests.repositories import KERNELS, RIGHT, Repo

ON_CPU = ("--device", "cpu")
QUICKLY = (*ON_CPU, "--quick")
# Each says what becomes of it on the new side, where NEW is set.
MIXED = """
    import os, time, torch, gemmbench

    NEW = "NEW" in os.environ
    kernel = gemmbench.kernel(dtype="float32", shapes="64x64x256")
    loose = gemmbench.kernel(dtype="float32", precision="bfloat16", shapes="64x64x256")

    @kernel
    def reordered(a, b):
        return a.flip(1) @ b.flip(0) if NEW else a.flip(1).flip(1) @ b.clone()

    @kernel
    def fast_and_wrong(a, b):
        return torch.zeros(len(a), b.shape[1]) if NEW else a @ b

    @kernel
    def crashes(a, b):
        if NEW:
            raise RuntimeError("<b>|boom|</b>")
        return a @ b

    @kernel
    def always_wrong(a, b):
        return a @ b + 1

    @kernel
    def mended(a, b):
        return a @ b + (not NEW)

    @loose
    def inside_its_budget(a, b):
        return a.bfloat16().float() @ b if NEW else a @ b
"""


def compare(cli, *arguments):
    done = cli("compare", *arguments, "--json", "out.json")
    done.report = json.loads((cli.folder / "out.json").read_text(), parse_constant=pytest.fail)
    done.rows = {row["kernel"]: row for row in done.report["results"]}
    return done


def test_each_change_in_accuracy_gets_its_own_verdict(cli):
    file = cli.write("kernels.py", MIXED)
    options = ("--kernels", file, "--threshold", 1000, "--markdown", "comment.md", *ON_CPU)
    done = compare(cli, "installed", "NEW=1,HUB_TOKEN=hunter2", *options)
    assert (done.returncode, done.report["verdict"]) == (1, "regressed")
    assert {name: row["accuracy"] for name, row in done.rows.items()} == {
        "reordered": "same",
        "fast_and_wrong": "worse",
        "crashes": "worse",
        "always_wrong": "unclear",
        "mended": "better",
        "inside_its_budget": "worse",
    }
    assert list(done.rows)[:3] == ["crashes", "fast_and_wrong", "inside_its_budget"]
    assert done.rows["fast_and_wrong"]["speed"] == "skipped"
    assert "wrong on both sides" in done.rows["always_wrong"]["reason"]
    assert "changed in its bits" in done.rows["reordered"]["notes"][0]
    assert "effective bits went from 23 exact to 7" in done.rows["inside_its_budget"]["notes"][0]
    assert done.report["differences"]["NEW"] == ["absent", "1"]
    comment = (cli.folder / "comment.md").read_text()
    assert "&lt;b&gt;\\|boom\\|&lt;/b&gt;" in comment
    assert "hunter2" not in comment + done.output + json.dumps(done.report)


def test_a_planted_slowdown_is_caught_against_the_work_tree(cli):
    # It waits on the clock, so that a busy machine cannot move the ratio.
    waiting = """
        import time

        def gemm(a, b):
            until = time.perf_counter() + {} * (a.shape == (8, 8))
            product = a @ b
            while time.perf_counter() < until:
                pass
            return product
    """
    repo = Repo(cli.folder / "repo")
    cli.write("repo/impl.py", waiting.format(0.002))
    repo.commit({"kernels.py": KERNELS.replace('"float32"', '"float32", shapes="8x8x8"')})
    cli.write("repo/impl.py", waiting.format(0.006))
    before = repo.snapshot()
    done = compare(cli, "HEAD", "--repo", "repo", "--kernels", "repo/kernels.py", *QUICKLY)
    assert (done.returncode, done.rows["mine"]["speed"]) == (1, "worse"), done.output
    assert len(done.rows["mine"]["runs"]) > 1
    assert repo.snapshot() == before


def test_a_kernel_that_never_used_the_library_proves_nothing(cli):
    for name in ("old", "new"):
        (cli.folder / name / "include/cutlass").mkdir(parents=True)
        cli.write(f"{name}/include/cutlass/cutlass.h", name)
    cli.write("impl.py", RIGHT)
    file = cli.write("kernels.py", KERNELS.replace('"float32"', '"float32", shapes="8x8x8"'))
    done = compare(
        cli, "cutlass=old", "cutlass=new", "--kernels", file, "--threshold=900", *QUICKLY
    )
    assert (done.returncode, done.report["verdict"]) == (3, "inconclusive")
    assert list(done.report["differences"]) == ["cutlass"]
    assert "no kernel used what differs" in done.output


def test_wheels_are_sides_and_a_file_that_stops_importing_is_a_regression(cli):
    for version, text in (("1", RIGHT), ("2", "raise ImportError('gone')")):
        with zipfile.ZipFile(cli.folder / f"impl-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("impl.py", text)
            info = f"impl-{version}.dist-info"
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: impl\nVersion: {version}"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")
    sides = ("+impl-1-py3-none-any.whl", "impl-2-py3-none-any.whl")
    done = compare(cli, *sides, "--kernels", cli.write("kernels.py", KERNELS), *ON_CPU)
    assert (done.returncode, done.report["verdict"]) == (1, "regressed")
    assert "gone" in done.report["reason"]


@pytest.mark.slow
@pytest.mark.index
def test_an_older_numpy_regresses_the_strided_case(cli):
    done = compare(cli, "numpy-2.3.0", "numpy==2.2.6", "-kstrided/256x256x256-uniform", *QUICKLY)
    assert (done.returncode, done.rows["numpy-strided"]["speed"]) == (1, "worse"), done.output
    assert done.report["differences"] == {"numpy": ["2.3.0", "2.2.6"]}


@pytest.mark.index
@pytest.mark.parametrize("command", [("compare", "installed"), ("check", "--point")])
def test_a_mistyped_version_gets_the_nearest_releases(cli, command):
    done = cli(*command, "numpy==2.2.9")
    assert done.returncode == 2 and "numpy-2.2.6, numpy-2.3.0" in done.stderr


def test_a_release_is_not_called_mistyped_while_the_index_is_silent(cli):
    done = cli("compare", "installed", "numpy==2.2.9", PIP_NO_INDEX="1", PIP_FIND_LINKS=".")
    assert done.returncode == 3 and "nearest" not in done.output
