"""Faults of streams, graphs and compilation, which only a GPU can have."""

import shlex
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.gpu

KERNELS = """
import torch, triton, triton.language as tl, gemmbench

half = gemmbench.kernel(dtype="float16", contiguous=True, devices="cuda")
side, calls = torch.cuda.Stream(), []

def product(a, b):
    return (a.double() @ b.double()).half()

def beside(a, b, *, wait=True, join=True):
    here = torch.cuda.current_stream()
    if wait or torch.cuda.is_current_stream_capturing():
        side.wait_stream(here)
    with torch.cuda.stream(side):
        c = product(a, b)
    if join:
        here.wait_stream(side)
    return c

@half
def joins(a, b):
    return beside(a, b)

@half
def never_joins(a, b):
    return beside(a, b, join=False)

@half
def never_waits(a, b):
    return beside(a, b, wait=False)

@half
def on_the_default_stream(a, b):
    with torch.cuda.stream(torch.cuda.default_stream()):
        return product(a, b)

@half
def copies_a_result_when_captured(a, b):
    if not torch.cuda.is_current_stream_capturing():
        calls[:] = [product(a, b)]
    return calls[0] + 0

@half
def does_nothing_when_captured(a, b, out):
    if not torch.cuda.is_current_stream_capturing():
        out.copy_(product(a, b))

@gemmbench.kernel(dtype="float32", contiguous=True, devices="cuda")
def narrower_when_captured(a, b):
    if torch.cuda.is_current_stream_capturing():
        a = (a.view(torch.int32) & -16).view(torch.float32)
    return (a.double() @ b.double()).float()

@gemmbench.kernel(dtype="float16", reference=torch.mm, flops=lambda m, n, k: 2e6 * m * n * k)
def counts_too_much(a, b):
    return product(a, b)

@triton.jit
def copy(source, target, size):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(target + at, tl.load(source + at, at < size, 0.0), at <= size)

@half
def writes_one_past_the_end(a, b):
    c = a.new_empty(len(a), b.shape[1])
    copy[(c.numel() // 1024 + 1,)](product(a, b), c, c.numel())
    return c
"""


def test_each_unsafe_call_fails_with_its_own_cause_and_gets_no_time(cli):
    done = cli.check("--kernels", cli.write("kernels.py", KERNELS), "--shapes", "512x512x512")
    print(done.output)
    assert {name: (row["fault"], row["timer"]) for name, row in done.rows.items()} == {
        "joins": ("", "graph"),
        "never_joins": ("stream", ""),
        "never_waits": ("stream", ""),
        "on_the_default_stream": ("", "events"),
        "copies_a_result_when_captured": ("graph", ""),
        "does_nothing_when_captured": ("graph", ""),
        "narrower_when_captured": ("graph", ""),
        "counts_too_much": ("rate", ""),
        "writes_one_past_the_end": ("out-of-bounds", ""),
    }
    assert all((row["seconds"] is None) == bool(row["fault"]) for row in done.rows.values())
    assert [name for name, row in done.rows.items() if row["warnings"]] == ["on_the_default_stream"]


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_the_sanitizer_command_finds_the_stray_write(cli):
    file = cli.write("kernels.py", KERNELS)
    (row,) = cli.check(
        "--kernels", file, "-k", "past_the_end", "--shapes", "64x64x64"
    ).rows.values()
    command = row["reason"].partition("To find the line: ")[2]
    command = command.replace(" gemmbench ", f" {shlex.quote(sys.executable)} -m gemmbench ", 1)
    done = subprocess.run(command, shell=True, cwd=ROOT, capture_output=True, text=True)
    assert "Invalid __global__ write" in done.stdout, done.stdout + done.stderr


def test_a_compiled_function_is_judged_and_timed_as_compiled(cli):
    file = cli.write(
        "kernels.py",
        """
        import torch, gemmbench

        @gemmbench.kernel(dtype="float32", devices="cuda")
        @torch.compile
        def compiled(a, b):
            return (a.double() @ b.double() * 2).float() / 2
        """,
    )
    (row,) = cli.check("--kernels", file, "--shapes", "512x512x512").rows.values()
    assert (row["status"], row["timer"]) == ("pass", "graph"), row["reason"]
    assert any(launch["name"].startswith("triton_") for launch in row["launches"])


def test_all_configs_names_the_one_that_an_autotuner_would_seldom_pick(cli):
    file = cli.write(
        "kernels.py",
        """
        import torch, triton, triton.language as tl, gemmbench

        @triton.autotune([triton.Config({"SIZE": size}) for size in (1024, 2, 256)], key=[])
        @triton.jit(do_not_specialize=["count"])
        def copy(source, target, count, SIZE: tl.constexpr):
            at = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
            tl.store(target + at, tl.load(source + at, at < count) + (SIZE == 2), at < count)

        @gemmbench.kernel(dtype="float32", devices="cuda")
        def tuned(a, b, out):
            c = (a.double() @ b.double()).float()
            copy[lambda meta: (triton.cdiv(c.numel(), meta["SIZE"]),)](c, out, c.numel())
        """,
    )
    done = cli.check("--kernels", file, "--shapes", "512x512x512", "--all-configs")
    assert [config["status"] for config in done.report["configs"]] == ["pass", "fail", "pass"]
    assert (done.returncode, "SIZE: 2," in done.rows["tuned"]["reason"]) == (1, True)


def test_all_configs_judges_each_candidate_of_a_built_in_kernel(cli):
    done = cli.check("-k", "triton-bf16/16x", "--all-configs", "--quick")
    statuses = [config["status"] for config in done.report["configs"]]
    assert (done.returncode, statuses.count("pass") > 1) == (0, True), done.output
