import importlib.util

import pytest

OPTIONS = ("--device=cpu", "--shapes=32x32x64", "--all-configs", "--quick")


@pytest.mark.slow
def test_each_declared_configuration_is_judged_and_only_the_first_without_the_flag(cli):
    file = cli.write(
        "kernels.py",
        """
        import gemmbench

        @gemmbench.kernel(configs=[{"step": 1}, {"step": 32}, {"step": 0}])
        def gemm(a, b, step):
            k = len(b) // step * step
            return a[:, :k] @ b[:k]
        """,
    )
    done = cli.check("--kernels", file, *OPTIONS)
    assert [(c["config"], c["status"], c["fault"]) for c in done.report["configs"]] == [
        ("step=1", "pass", ""),
        ("step=32", "fail", "edge"),
        ("step=0", "crashed", ""),
    ]
    assert done.returncode == 1
    assert "wrong in 2 of its 3 configurations: step=32; step=0" in done.rows["gemm"]["reason"]
    done = cli.check("--kernels", file, "--device=cpu", "--shapes=32x32x64", "--quick")
    assert done.returncode == 0
    assert "infinity and NaN" in done.stdout.partition("--quick leaves them out")[0]


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_each_configuration_that_an_autotuner_could_pick_is_judged(cli):
    file = cli.write(
        "kernels.py",
        """
        import triton, triton.language as tl, gemmbench

        @triton.autotune(
            [triton.Config({"ERROR": error}) for error in (0, 1, 2)],
            key=[],
            prune_configs_by={"early_config_prune": lambda configs, *_, **__: configs[:2]},
            do_bench=lambda call, quantiles: [1, 1, 1],
        )
        @triton.jit
        def spoil(c, ERROR: tl.constexpr):
            tl.store(c, tl.load(c) + ERROR)

        @gemmbench.kernel(shapes="32x32x64")
        def gemm(a, b):
            spoil[(1,)](c := a @ b)
            return c
        """,
    )
    done = cli.check("--kernels", file, *OPTIONS, TRITON_INTERPRET="1")
    assert [c["status"] for c in done.report["configs"]] == ["pass", "fail", "skipped"]
    assert "spoil(ERROR: 1," in done.rows["gemm"]["reason"]


def test_once_makes_one_call_in_the_layouts_given(cli):
    file = cli.write(
        "kernels.py",
        """
        import gemmbench

        @gemmbench.kernel()
        def gemm(a, b):
            print(a.stride(), file=open("calls", "a"))
            return a @ b
        """,
    )
    done = cli.check("--kernels", file, "--device=cpu", "--shapes=3x4x5", "--once=a=column+padded")
    assert (done.returncode, (cli.folder / "calls").read_text()) == (0, "(1, 64)\n")
    assert "Did you mean column" in cli("check", "--once=a=colum").stderr
