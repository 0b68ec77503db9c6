"""Both commands on a made-up GPU, and each once on a real one."""

import contextlib
import json
import shutil
from types import SimpleNamespace

import pytest

from gemmbench.backends import registry, tiles
from gemmbench.cli.arguments import request_of
from gemmbench.cli.parser import parse
from gemmbench.model.measurement import Measurement
from gemmbench.stacks.machine import Gpu
from gemmbench.support.errors import UsageError
from gemmbench.workflows.request import Request

GPU = Gpu("made up", 90, 2**36, 2**25, "570.1", cycles_per_second=2e11, bytes_per_second=3e12)
KERNEL, SHAPES = "triton-bf16", ("4096x4096x4096", "8192x8192x8192")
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
            measure=lambda cases, **_: list(map(measure, cases)),
        )
        monkeypatch.setattr(Request, "runner", lambda _: contextlib.nullcontext(runner))
        monkeypatch.setattr(f"gemmbench.workflows.{arguments[0]}.find_gpu", lambda: GPU)
        parsed = parse([*arguments, f"--json={tmp_path / 'out.json'}"])
        code = parsed.run(parsed, request_of(parsed))
        rows = json.loads((tmp_path / "out.json").read_text())["results"]
        return SimpleNamespace(code=code, rows=rows, lines=capsys.readouterr().out.splitlines())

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
        run(wrong, "tune", "-k=triton-tma-bf16/", "--shapes=16x8192x8192")


@pytest.mark.parametrize(
    ("speed", "figures"),
    [
        (1, "200.0 µs 687 TFLOP/s 84% 1.000 0.97 met"),
        (0.5, "400.0 µs 344 TFLOP/s 42% 0.500 0.97 missed"),
    ],
)
def test_speed_is_held_against_the_goal_and_the_gpus_peak(run, speed, figures):
    done = run(lambda case: timed(case, speed), "speed", "-k=cutlass-bf16/4096")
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
def test_speed_times_a_kernel_on_a_gpu(cli):
    done = cli("speed", "-k", "triton-ieee/", "--json", "out.json")
    assert done.returncode == 0, done.output
    (row,) = json.loads((cli.folder / "out.json").read_text())["results"]
    assert (row["status"], row["shape"]) == ("pass", [4096] * 3)
    assert f"{row['tflops']:.0f} TFLOP/s" in done.stdout
