import pytest

SMALL = ("--device", "cpu", "--shapes", "64x32x48")


def test_each_way_to_fail_costs_only_its_own_kernel(cli):
    file = cli.write(
        "kernels.py",
        """
        import ctypes, os, sys, time
        import torch
        import gemmbench

        @gemmbench.kernel(dtype="float32")
        def raises(a, b):
            raise ValueError("no such tile")

        @gemmbench.kernel(dtype="float32")
        def exits(a, b):
            sys.exit(0)

        @gemmbench.kernel(dtype="float32")
        def segfaults(a, b):
            print("last words")
            ctypes.string_at(0)

        @gemmbench.kernel(dtype="float32")
        def hangs(a, b):
            time.sleep(1000)

        @gemmbench.kernel(dtype="float32")
        def leaves_a_switch_on(a, b):
            torch.set_float32_matmul_precision("medium")
            return a.new_full((len(a), b.shape[1]), torch.nan)

        @gemmbench.kernel(dtype="float32", align=64)
        def aligned(a, b):
            return a @ b

        @gemmbench.kernel(dtype="float32")
        def right(a, b):
            assert torch.get_float32_matmul_precision() == "highest"
            os.write(1, b"noise that is not JSON\\n")
            return a @ b
        """,
    )
    done = cli.check("--kernels", file, "--timeout", 3, *SMALL)
    assert (done.returncode, done.report["verdict"], done.report["schema"]) == (1, "fail", 1)
    expected = {
        "raises": ("crashed", "no such tile"),
        "exits": ("crashed", "SystemExit"),
        "segfaults": ("crashed", "SIGSEGV"),
        "hangs": ("crashed", "timed out"),
        "leaves_a_switch_on": ("fail", "every element"),
        "aligned": ("skipped", "needs N to be a multiple of 64"),
        "right": ("pass", ""),
    }
    for name, (status, says) in expected.items():
        assert done.rows[name]["status"] == status and says in done.rows[name]["reason"], name
    assert "last words" in done.rows["segfaults"]["log"]
    right = done.rows["right"]
    assert (right["shape"], right["bits"], right["control"]) == ([64, 32, 48], 23, "torch-float32")
    assert right["tflops"] == pytest.approx(2 * 64 * 32 * 48 / right["seconds"] / 1e12)


def test_a_hang_among_many_quick_timed_calls_still_times_out(cli):
    file = cli.write(
        "kernels.py",
        """
        import itertools, time, gemmbench

        def count(a, b):
            return a, b, itertools.count()

        @gemmbench.kernel(dtype="float32", shapes="8x8x8", prepare=count)
        def late(a, b, calls):
            if next(calls) == 3:  # only timing calls it so often on one set of arguments
                time.sleep(1000)
            return a @ b
        """,
    )
    row = cli.check("--kernels", file, "--timeout", 1, "--device", "cpu").rows["late"]
    assert (row["status"], row["reason"]) == (
        "crashed",
        "It timed out being timed at 8x8x8: a call hung for 4 s.",
    )


@pytest.mark.slow
def test_the_timeout_does_not_count_importing_or_compiling(cli):
    cli.write("slow_to_import.py", "import time; time.sleep(5)")
    file = cli.write(
        "kernels.py",
        """
        import gemmbench

        @gemmbench.kernel(dtype="float32", shapes="8x8x8")
        def lazy(a, b):
            import slow_to_import
            return a @ b
        """,
    )
    assert cli.check("--kernels", file, "--timeout", 3, "--device", "cpu").returncode == 0


def test_built_in_kernels_pass_on_a_cpu_and_a_precision_variable_is_warned_of(cli):
    # With AMX, some torch releases are really wrong in bfloat16: see docs/known-cases.md.
    variables = {"NVIDIA_TF32_OVERRIDE": "0", "ONEDNN_MAX_CPU_ISA": "AVX512_CORE_BF16"}
    done = cli.check("-k", "numpy", "-k", "torch-bf16", "-k", "cutlass-bf16", *SMALL, **variables)
    assert (done.returncode, done.report["verdict"]) == (0, "pass")
    assert {name: row["status"] for name, row in done.rows.items()} == {
        **dict.fromkeys(["torch-bf16", "numpy-contiguous", "numpy-strided"], "pass"),
        "cutlass-bf16": "skipped",
    }
    assert "NVIDIA_TF32_OVERRIDE=0 is set" in done.stderr
    assert variables.items() <= done.report["stack"]["variables"].items()


def test_what_was_skipped_never_counts_as_passed(cli):
    shapes = ("--shapes", "2000000x2000000x2000000")
    done = cli.check("-k", "cutlass-bf16", "-k", "numpy-strided", "--device", "cpu", *shapes)
    assert (done.returncode, done.report["verdict"]) == (3, "inconclusive")
    assert "GiB" in done.rows["numpy-strided"]["reason"]


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("import gemmbench\nimport no_such_module", "at line 2: ModuleNotFoundError"),
        ("import os; os.abort()", "does not import: it was killed by SIGABRT"),
        ("def plain(a, b): return a @ b", "registers no kernel"),
    ],
)
def test_a_file_that_gives_no_kernels_exits_2_and_says_why(cli, source, says):
    done = cli("check", "--kernels", cli.write("kernels.py", source), *SMALL)
    assert done.returncode == 2 and says in done.stderr


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (("check", "-k", "numpy-stride_d"), "Did you mean numpy-strided"),
        (("check", "--kernels", "absent.py"), "no file absent.py"),
        (("check", "--shapes", "12x13"), "Write MxNxK"),
        (("check", "--timeout", "nan"), "positive number"),
        (("check", "--json", "."), "is a folder"),
        (("track", "nupmy-2.3.0"), "Did you mean numpy"),
        (("publish",), "Run gemmbench track first"),
    ],
)
def test_a_wrong_call_exits_2_and_says_why(cli, arguments, says):
    done = cli(*arguments)
    assert done.returncode == 2 and says in done.stderr
