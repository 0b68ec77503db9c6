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
    rows = [["kernel", "shape", "time", "rate", "of the limit", "speed", "target", "", "control"]]
    for standing in result.standings:
        m, met = standing.fastest, "met" if standing.met else "missed"
        speeds = f"{standing.speed:.3f}", f"{standing.goal.speed:.2f}"
        rows.append([m.kernel, m.problem, *_rates(m, result), *speeds, met, m.control])
    notes = terminal.skip_notes(result.measurements)
    wrong = [f"{m.kernel} at {m.problem}: {m.reason}" for m in result.measurements if m.wrong]
    table = terminal.table(rows, right=(2, 3, 4, 5, 6))
    return "\n".join([words.stack_text(result.stack), "", table, *map(plain, (*notes, *wrong))])


def as_json(result: SpeedResult) -> dict[str, Any]:
    return {"schema": 1, "results": list(map(result_row, result.measurements))}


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
