"""What `speed` found, for the terminal and as JSON."""

from typing import Any

from gemmbench.model.measurement import Measurement
from gemmbench.report import terminal, words
from gemmbench.report.check import result_row
from gemmbench.support.progress import plain
from gemmbench.verdicts.goals import SpeedResult

# Where the peak of arithmetic is not known, memory is taken to bind from this share of its own.
_MEMORY_BOUND = 0.5


def for_terminal(result: SpeedResult) -> str:
    parts = [words.stack_text(result.stack)]
    if result.samples:
        parts.append(_sample_table(result))
    if result.standings:
        parts.append(_fixed_table(result))
    notes = terminal.skip_notes(result.measurements)
    wrong = [f"{m.kernel} at {m.problem}: {m.reason}" for m in result.measurements if m.wrong]
    return "\n".join(["\n\n".join(parts), *map(plain, (*notes, *wrong))])


def as_json(result: SpeedResult) -> dict[str, Any]:
    samples = [
        {
            "kernels": sample.goal.kernels,
            "shapes": len(sample.standings),
            "mean": sample.mean,
            "worst": sample.worst.speed,
            "worst_problem": sample.worst.fastest.problem,
            "met": sample.met,
        }
        for sample in result.samples
    ]
    rows = list(map(result_row, result.measurements))
    return {"schema": 1, "seed": result.seed, "samples": samples, "results": rows}


def _sample_table(result: SpeedResult) -> str:
    rows = [["kernel", "shapes", "mean", "target", "worst", "target", "", "worst shape", "control"]]
    for sample in result.samples:
        goal, worst, timed = sample.goal, sample.worst, len(sample.standings)
        rows.append(
            [
                goal.title or worst.fastest.kernel,
                f"{timed} of {timed + sample.untimed}" if sample.untimed else str(timed),
                *(f"{sample.mean:.3f}", f"{goal.mean:.2f}"),
                *(f"{worst.speed:.3f}", f"{goal.speed:.2f}"),
                "met" if sample.met else "missed",
                worst.fastest.problem,
                worst.fastest.control,
            ]
        )
    shapes = "the shapes given" if result.seed is None else f"the shapes of seed {result.seed}"
    title = f"Speed against the control on {shapes}: the geometric mean, and the worst."
    return f"{title}\n{terminal.table(rows, right=(1, 2, 3, 4, 5))}"


def _fixed_table(result: SpeedResult) -> str:
    rows = [["kernel", "shape", "time", "rate", "of the limit", "speed", "target", "", "control"]]
    for standing in result.standings:
        m, met = standing.fastest, "met" if standing.met else "missed"
        speeds = f"{standing.speed:.3f}", f"{standing.goal.speed:.2f}"
        rows.append([m.kernel, m.problem, *_rates(m, result), *speeds, met, m.control])
    return terminal.table(rows, right=(2, 3, 4, 5, 6))


def _rates(m: Measurement, result: SpeedResult) -> list[str]:
    """Its time, its rate and its share of the limit, by whichever binds: arithmetic or memory."""
    assert m.time and m.tflops
    traffic, peak = m.bytes_moved / m.time.value, result.flops_per_second[m.kernel]
    of_memory = traffic / result.bytes_per_second
    of_arithmetic = m.tflops * 1e12 / peak if peak else None
    time = words.seconds_text(m.time.value)
    if of_memory > (of_arithmetic or _MEMORY_BOUND):
        return [time, f"{traffic / 1e9:.0f} GB/s", f"{of_memory:.0%}"]
    return [time, f"{m.tflops:.0f} TFLOP/s", f"{of_arithmetic:.0%}" if of_arithmetic else ""]
