"""compare and bisect on a Hopper GPU, against real CUTLASS releases."""

import json
import shutil
import subprocess
import sys

import pytest

from gemmbench.backends import registry, tiles
from gemmbench.stacks.builds import Build, Target, older_cutlass_flags
from gemmbench.stacks.install import stack_with
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.machine import find_gpu
from gemmbench.worker import precompile
from tests.repositories import Repo

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not find_gpu() or find_gpu().arch != 90, reason="needs an sm90 GPU"),
]
INT4 = "cutlass-int4-f32scales"
OWN_KERNEL = """
import ctypes, os, pathlib, torch, gemmbench
from gemmbench.backends.cuda.library import _Call
from gemmbench.backends.cutlass.packing import pack_plain

builder = "include/cutlass/gemm/collective/builders/sm90_gmma_builder.inl"
text = pathlib.Path(os.environ["CUTLASS_DIR"], builder).read_text()
OWN_SCHEDULES = "CooperativeMixedInput" in text

@gemmbench.kernel(
    dtype="bfloat16", weights="int4", scale_dtype="float32", b_layout="column",
    prepare=pack_plain, contiguous=True, shapes="128x2048x2048",
)
def mine(a, b, *factors, out):
    library = gemmbench.load_cuda("sm90_int4.cu", FLAGS[OWN_SCHEDULES])
    library.gemm_run.restype = ctypes.c_char_p
    pointers = (tensor.data_ptr() for tensor in (a, b, out, *factors))
    call = _Call(*pointers, m=len(a), n=out.shape[1], k=a.shape[1], group=128, swizzle=1)
    call.multiprocessors = torch.cuda.get_device_properties(0).multi_processor_count
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    assert not library.gemm_run(ctypes.byref(call), stream)
"""


def headers(release):
    return stack_with([parse_point(f"cutlass-{release}")]).cutlass


def commit_headers(repo, release):
    for folder in ("include", "tools/util/include"):
        shutil.rmtree(repo.folder / folder, ignore_errors=True)
        shutil.copytree(headers(release) / folder, repo.folder / folder)
    return repo.commit({}, "Update the headers")


def reported(cli, *arguments):
    done = cli(*arguments, "--json", "out.json")
    print(done.output)
    return done.returncode, json.loads((cli.folder / "out.json").read_text())


def test_bisect_finds_where_int4_broke(cli):
    code, report = reported(cli, "bisect", "cutlass-3.5.1", "cutlass-3.7.0", "-k", "cutlass-int4")
    found = [report[key] for key in ("change", "after", "kernel")]
    assert (code, found) == (0, ["broke", "cutlass-3.6.0", INT4])


def test_bisect_finds_the_fix_and_its_script_shows_it(cli):
    code, report = reported(cli, "bisect", "cutlass-3.6.0", "cutlass-4.2.0", "-k", INT4)
    assert (code, report["change"], report["after"]) == (0, "fixed", "cutlass-3.8.0")
    script = [sys.executable, "-I", cli.folder / "bisect-report/reproduce.py"]
    runs = [
        subprocess.Popen([*script, headers(release)], stdout=subprocess.PIPE, text=True)
        for release in ("3.7.0", "3.8.0")
    ]
    said = [(run.communicate()[0].split()[-1], run.returncode) for run in runs]
    assert said == [("FAIL", 1), ("PASS", 0)]


def test_bisect_finds_a_line_planted_among_64_commits_of_headers(cli):
    repo = Repo(cli.folder / "clone")
    commits = [commit_headers(repo, "3.8.0")]
    header = "include/cutlass/epilogue/thread/linear_combination.h"
    right, scaling = (repo.folder / header).read_text(), "(alpha_, converted_accumulator);"
    assert scaling in right
    for number in range(1, 64):
        text = right.replace(scaling, f"(alpha_ * 1.02f{scaling[7:]}", 1) if number >= 41 else right
        text += "#error unfinished\n" * (number in (15, 31, 32, 47))
        commits.append(repo.commit({header: text, "notes.md": str(number)}, f"Number {number}"))
    case = "cutlass-sm80-bf16/128x2048x2048"
    code, report = reported(cli, "bisect", commits[0], "HEAD", "--repo", "clone", "-k", case)
    assert (code, report["change"], report["after"]) == (0, "broke", commits[41])


def test_compare_catches_a_submodule_bump_under_a_users_cuda_file(cli):
    library, repo = Repo(cli.folder / "library"), Repo(cli.folder / "repo")
    old, new = (commit_headers(library, release) for release in ("3.5.1", "3.7.0"))
    kernel, tile = registry.builtin()[INT4], tiles.choose(INT4, 90, 128, 2048)
    builds = [kernel.build(Target(90, headers(release)), tile) for release in ("3.7.0", "3.5.1")]
    files = dict(kernel.reproducer(tile, builds[0]).files)
    files["kernels.py"] = f"FLAGS = {[build.flags for build in builds]!r}\n{OWN_KERNEL}"
    repo.git("submodule", "add", library.folder, "third_party/cutlass")
    for commit in (old, new):
        repo.git("-C", "third_party/cutlass", "checkout", commit)
        repo.commit(files)
    # Side by side, which halves the wait. The cache knows a build by its content.
    source, flags = repo.folder / "sm90_int4.cu", older_cutlass_flags()
    precompile.build_all([Build(source, b.target, (*flags, *b.flags)) for b in builds])
    code, report = reported(
        cli, "compare", "HEAD~", "HEAD", "--repo=repo", "--kernels=repo/kernels.py"
    )
    assert (code, report["results"][0]["new"]["fault"]) == (1, "scales")
