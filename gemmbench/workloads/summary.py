"""What a user is told of a workload: its size, and what it lacks."""

from gemmbench.model.product import Workload
from gemmbench.support.progress import plain

_ROWS_SHOWN = 20


def summary(workload: Workload) -> list[str]:
    calls = sum(product.calls for product in workload.products)
    lines = [f"{_counted(len(workload.products), 'product')}, in {_counted(calls, 'call')}."]
    lines += workload.notes
    for row in workload.left_out[:_ROWS_SHOWN]:
        share = "" if row.share is None else f", {row.share:.1%} of the time"
        verb = "Missed" if workload.source == "capture" else "Left out"
        lines.append(f"{verb}: {row.name} ({row.reason}), {_counted(row.calls, 'call')}{share}.")
    if rest := workload.left_out[_ROWS_SHOWN:]:
        time = sum(row.share or 0 for row in rest)
        lines.append(f"And {len(rest):,} more{f', {time:.1%} of the time' if time else ''}.")
    # A file's text must not drive the terminal, or hold what no encoding can print.
    return [plain(line).encode(errors="replace").decode() for line in lines]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
