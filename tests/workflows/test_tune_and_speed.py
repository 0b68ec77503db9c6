"""Both commands on a made-up GPU, and each once on a real one."""

import contextlib
import json
import math
import shutil
import statistics
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.backends import registry, tiles
from gemmbench.backends.rule import STREAM_K, Tiling
from gemmbench.cli.arguments import request_of
from gemmbench.cli.parser import parse
from gemmbench.model.measurement import Measurement
from gemmbench.stacks.machine import Gpu, find_gpu
from gemmbench.support.errors import UsageError
from gemmbench.verdicts.rule_fit import Fitted
from gemmbench.workflows.request import Request
from gemmbench.workloads.sampled_shapes import is_decoding, sample

GPU = Gpu("made up", 90, 2**36, 2**25, "570.1", 2e11, 3e12, multiprocessors=132)
KERNEL, SHAPES = "triton-bf16", ("4096x4096x4096", "8192x8192x8192")
RULED = "cutlass-bf16"
TUNE = ("tune", f"-k={KERNEL}/", f"--shapes={','.join(SHAPES)}")


def timed(case, speed, **fields):
    """At this speed against a control that takes 200 µs."""
    measurement = Measurement.of(case)
    vars(measurement).update(samples=[2e-4 / speed] * 3, control_samples=[2e-4] * 3, **fields)
    return measurement


def wrong(case):
    return timed(case, 9, status="fail", reason="It drops the last tile.")


def skipped(case):
    return Measurement(kernel=case.spec.name, problem=str(case.problem), status="skipped")


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A copy, so that no test writes the real one."""
    path = shutil.copy(tiles.TABLE_PATH, tmp_path / "tiles.json")
    tiles.table()  # read and cached from the real file
    monkeypatch.setattr(tiles, "TABLE_PATH", path)
    return path


@pytest.fixture
def run(table, tmp_path, monkeypatch, capsys):
    """Runs a command on a GPU where each case's measurement is `measure(case)`."""

    def run(measure, *arguments):
        runner = SimpleNamespace(
            specs=[kernel.spec for kernel in registry.builtin().values()],
            loaded={"torch": "2.11.0"},
            compile=lambda cases, **_: None,
            survey=measure,
            measure=lambda cases, **_: list(map(measure, cases)),
        )
        monkeypatch.setattr(Request, "runner", lambda _: contextlib.nullcontext(runner))
        monkeypatch.setattr(f"gemmbench.workflows.{arguments[0]}.find_gpu", lambda: GPU)
        parsed = parse([*arguments, f"--json={tmp_path / 'out.json'}"])
        code = parsed.run(parsed, request_of(parsed))
        report = json.loads((tmp_path / "out.json").read_text())
        lines = capsys.readouterr().out.splitlines()
        return SimpleNamespace(code=code, rows=report["results"], report=report, lines=lines)

    return run


@pytest.fixture
def rivals():
    current = tiles.choose(KERNEL, GPU.arch, 4096, 4096)
    return [tile for tile in registry.candidates(KERNEL, "large") if tile != current]


def test_a_tile_that_is_wrong_on_one_shape_never_wins(run, table, rivals):
    def measure(case):
        if case.tile == rivals[0]:
            return wrong(case) if str(case.problem) == SHAPES[1] else timed(case, 9)
        return timed(case, 1.02 if case.tile == rivals[1] else 1)

    expected = json.loads(table.read_text())
    expected["tiles"][KERNEL]["sm90 large"] = rivals[1]
    done = run(measure, *TUNE, "--write")
    assert (done.code, json.loads(table.read_text())) == (0, expected)
    best, *_, worst = done.rows
    assert (best["class"], best["tile"]) == ("sm90 large", rivals[1])
    assert best["speed"] == pytest.approx(1.02)
    assert (worst["tile"], worst["speed"]) == (rivals[0], 0)
    assert worst["reason"] == "It drops the last tile."
    assert done.lines[1] == f"  1.020  {json.dumps(rivals[1])}"
    assert done.lines[2].endswith("(in the table)")


@pytest.mark.parametrize(("speed", "options"), [(1.009, ["--write"]), (2, [])])
def test_the_table_stays_for_a_win_under_one_percent_or_unless_asked(
    run, table, rivals, speed, options
):
    before = json.loads(table.read_text())
    done = run(lambda case: timed(case, speed if case.tile == rivals[0] else 1), *TUNE, *options)
    assert (done.code, done.rows[0]["tile"]) == (0, rivals[0])
    assert json.loads(table.read_text()) == before


@pytest.mark.parametrize("measure", [wrong, skipped])
def test_a_search_that_timed_no_right_tile_is_inconclusive(run, table, measure):
    before = json.loads(table.read_text())
    assert run(measure, *TUNE, "--write").code == 3
    assert json.loads(table.read_text()) == before


@pytest.mark.parametrize(
    ("options", "tried"),
    [
        (["-k=triton-grouped/8x"], {"8x4096x4096x4096", "8x4096x4096x4096-skewed"}),
        (["-k=triton-batched", "--shapes=64x64x64,3x64x64x64"], {"8x64x64x64", "3x64x64x64"}),
        (["-k=triton-int8", "--shapes=64x64x64,64x63x64,3x64x64x64"], {"64x64x64"}),
    ],
)
def test_a_search_tries_the_shapes_that_the_kernel_takes(run, options, tried):
    seen = set()
    done = run(lambda case: seen.add(str(case.problem)) or timed(case, 1), "tune", *options)
    assert (done.code, seen) == (0, tried)


def test_a_search_with_nothing_to_try_is_refused(run):
    with pytest.raises(UsageError, match="has tiles to try"):
        run(wrong, "tune", "-k=cutlass-sm80-bf16/", "--shapes=16x8192x8192")


@pytest.mark.parametrize(
    ("speed", "figures"),
    [
        (1, "200.0 µs 687 TFLOP/s 84% 1.000 0.97 met"),
        (0.5, "400.0 µs 344 TFLOP/s 42% 0.500 0.97 missed"),
    ],
)
def test_speed_is_held_against_the_goal_and_the_gpus_peak(run, speed, figures):
    done = run(lambda case: timed(case, speed), "speed", "-k=cutlass-bf16/4096x4096x4096")
    assert done.code == 0
    assert done.lines[-1].split() == ["cutlass-bf16", SHAPES[0], *figures.split()]


def test_speed_holds_even_and_skewed_groups_to_the_goal_and_names_the_control(run):
    def measure(case):
        return timed(case, 0.79 if case.problem.shape.skewed else 0.81, control="torch-grouped")

    done = run(measure, "speed", "-k=triton-grouped")
    assert [[line.split()[1], *line.split()[-4:]] for line in done.lines[-2:]] == [
        ["8x4096x4096x4096", "0.810", "0.80", "met", "torch-grouped"],
        ["8x4096x4096x4096-skewed", "0.790", "0.80", "missed", "torch-grouped"],
    ]


def test_a_wrong_result_is_never_timed_as_a_win(run):
    def measure(case):
        if case.spec.name == "cutlass-int4":
            return wrong(case)
        return timed(case, 1.6 if case.spec.name == "triton-int4" else 1, bytes_moved=3e8)

    done = run(measure, "speed", "-k=/1x8192x8192")
    assert done.code == 1
    row = "triton-int4 1x8192x8192 125.0 µs 2400 GB/s 80% 1.600 2.00 missed"
    assert " ".join(done.lines[-2].split()) == row
    assert done.lines[-1] == "cutlass-int4 at 1x8192x8192: It drops the last tile."


def test_speed_gives_the_mean_and_the_worst_of_a_sample(run):
    slowest = str(sample(7)[5])

    def measure(case):
        return timed(case, 0.79 if str(case.problem) == slowest else 1.1, control="cublas")

    done = run(measure, "speed", "--seed=7", "-k=cutlass-tf32/", "-k=triton-tma-tf32/")
    assert "seed 7" in done.lines[2]
    assert [" ".join(line.split()) for line in done.lines[4:6]] == [
        f"cutlass-tf32 48 1.092 0.97 0.790 0.80 missed {slowest} cublas",
        f"triton-tma-tf32 48 1.092 0.95 0.790 0.75 met {slowest} cublas",
    ]
    assert [row["met"] for row in done.report["samples"]] == [False, True]


def test_a_goal_is_not_met_by_leaving_a_shape_out(run):
    def measure(case):
        return skipped(case) if case.problem.shape.m == 3 else timed(case, 3)

    done = run(measure, "speed", "-k=int4", "--shapes=1x8192x8192,3x8192x8192,32x8192x8192")
    assert " ".join(done.lines[4].split()).startswith("the best BF16×INT4 1 of 2 3.000 2.70")
    assert not done.report["samples"][0]["met"]


@given(st.integers())
def test_a_sample_spreads_over_m_and_is_the_same_for_a_seed(seed):
    rows = [problem.shape.m for problem in sample(seed)]
    assert len(set(sample(seed))) == 48 and sample(seed) == sample(seed)
    assert rows == sorted(rows) and rows[0] == 1 and 6700 < rows[-1] <= 8192
    assert 74 < statistics.median(rows) < 110  # the root of 8192, to within a slice


def made_up_seconds(tile, m, n, k):
    """Unlike the rule's own model: the last wave is whole, and memory needs half of the GPU."""
    tiling, splits = Tiling(tile, m, n, k, GPU.multiprocessors), tile.get("splits", 1)
    if splits == STREAM_K:  # as if in so many splits that they fill every wave
        return (
            made_up_seconds(tile | {"splits": 1}, m, n, k)
            * max(tiling.waves, 0.5)
            / math.ceil(tiling.waves)
            + 8e-6
        )
    filled, rows, columns = tiling.waves * splits, tile["tile_m"], tile["tile_n"]
    step = max(rows * columns * 128 / 5.6e12, (rows + columns) * 128 / 7e10)
    arithmetic = math.ceil(filled) * (math.ceil(k / 64 / splits) * step + 1e-6)
    memory = 2 * (m * k + n * k + m * n) / 3e12 / min(1, 2 * filled)
    return 3e-6 + max(arithmetic, memory) + (splits > 1) * (2e-6 + splits * m * n * 2e-12)


def best_seconds(shape):
    tilings = (Tiling(t, *shape, GPU.multiprocessors) for t in registry.candidates(RULED, "any"))
    return min(made_up_seconds(t.settled(s), *shape) for t in tilings for s in t.splits)


def on_a_made_up_gpu(case):
    shape = case.problem.shape
    seconds = made_up_seconds(case.tile or tiles.choose(RULED, 90, shape.m, shape.n), *shape)
    m = Measurement.of(case)
    m.samples, m.control_samples = [seconds] * 3, [best_seconds(shape)] * 3
    return m


def test_a_rule_that_is_fitted_on_one_seed_picks_well_on_another(run, table, monkeypatch):
    before = tiles.choose(RULED, 90, 1, 4096, 4096)
    done = run(on_a_made_up_gpu, "tune", f"-k={RULED}/", "--write")
    assert done.code == 0 and json.loads(table.read_text())["format"] == 2
    tiles._rules_in.cache_clear()
    monkeypatch.setattr(tiles, "find_gpu", lambda: GPU)
    shapes = [problem.shape for problem in sample(2)]
    speeds = [best_seconds(s) / made_up_seconds(tiles.choose(RULED, 90, *s), *s) for s in shapes]
    assert statistics.geometric_mean(speeds) > 0.93 > 0.6 > done.report["rules"][0]["current_speed"]
    assert 1 < len(tiles.every(RULED, 90)) <= 5
    assert tiles.choose(RULED, 80, 1, 4096, 4096) == before  # another GPU keeps its row
    assert registry.builtin.__wrapped__()[RULED].spec != registry.builtin()[RULED].spec


def test_a_rule_does_not_trade_one_large_product_for_many_small_ones():
    sizes = [16 * 4096 * 4096] * 20 + [8192**3]
    steady, traded = Fitted([], [0.95] * 20 + [1.0], sizes), Fitted([], [0.97] * 20 + [0.9], sizes)
    assert statistics.geometric_mean(traded.speeds) > statistics.geometric_mean(steady.speeds)
    assert steady.score > traded.score


def test_a_rule_leaves_out_a_tile_that_is_wrong_when_split(run):
    def measure(case):
        split = case.tile and case.tile.get("splits", 1) > 1 and case.tile["tile_n"] == 160
        return wrong(case) if split else on_a_made_up_gpu(case)

    done = run(measure, "tune", f"-k={RULED}/")
    (failed,) = [row for row in done.rows if row["reason"]]
    assert (failed["speed"], failed["tile"]["tile_n"]) == (0, 160)
    assert failed["tile"] not in [entry["tile"] for entry in done.report["rules"][0]["rule"]]


def test_a_kernel_for_decoding_is_fitted_on_few_rows_by_many_weights(run):
    seen = set()
    done = run(
        lambda case: seen.add(case.problem) or timed(case, 1), "tune", "-k=sm80-int4/", "--write"
    )
    assert done.code == 0 and len(seen) == 24 and all(map(is_decoding, seen))


def test_a_tile_is_timed_on_shapes_that_suit_no_candidate(run, monkeypatch):
    wide = registry.candidates(RULED, "any")[-1:]
    monkeypatch.setattr(registry, "candidates", lambda name, shapes: wide * (shapes == "any"))
    done = run(on_a_made_up_gpu, "tune", f"-k={RULED}/", "--shapes=1x4096x4096")
    assert [entry["tile"] for entry in done.report["rules"][0]["rule"]] == wide


def test_a_rule_from_a_few_shapes_is_not_written(run, table):
    before = table.read_text()
    with pytest.raises(UsageError, match="needs at least 24 shapes"):
        run(on_a_made_up_gpu, "tune", f"-k={RULED}/", "--shapes=4096x4096x4096", "--write")
    assert table.read_text() == before


def test_speed_is_inconclusive_if_every_kernel_is_skipped(run):
    assert run(skipped, "speed").code == 3


@pytest.mark.gpu
def test_tune_times_each_tile_on_a_gpu(cli):
    done = cli("tune", "-k", f"{KERNEL}/", "--shapes", "512x512x512", "--json", "out.json")
    assert done.returncode == 0, done.output
    rows = json.loads((cli.folder / "out.json").read_text())["results"]
    assert all(
        tile in [row["tile"] for row in rows] for tile in registry.candidates(KERNEL, "small")
    )
    assert all(row["speed"] > 0 for row in rows), rows
    assert done.stdout.count("(in the table)") == 1


@pytest.mark.gpu
@pytest.mark.skipif(not find_gpu() or find_gpu().arch != 90, reason="needs an sm90 GPU")
def test_tune_fits_a_rule_on_a_gpu(cli):
    done = cli("tune", "-k=triton-tma-bf16/", "--shapes=5x768x3072", "--json", "out.json")
    (rule,) = json.loads((cli.folder / "out.json").read_text())["rules"]
    assert rule["rule"] and all(timing["speed"] > 0 for timing in rule["timings"]), done.output
    assert {timing["tile"]["splits"] > 1 for timing in rule["timings"]} == {False, True}


@pytest.mark.gpu
def test_speed_times_a_kernel_on_a_gpu(cli):
    done = cli("speed", "-k", "triton-ieee/", "--json", "out.json")
    assert done.returncode == 0, done.output
    (row,) = json.loads((cli.folder / "out.json").read_text())["results"]
    assert (row["status"], row["shape"]) == ("pass", [4096] * 3)
    assert f"{row['tflops']:.0f} TFLOP/s" in done.stdout
