"""What `doctor` found, for the terminal."""

from gemmbench.model.readiness import Readiness
from gemmbench.report import terminal
from gemmbench.support.progress import plain


def for_terminal(readiness: Readiness) -> str:
    parts = [[part.name, part.found or f"no: {part.remedy}"] for part in readiness.parts]
    works = [
        [work, f"no: needs {', '.join(missing)}" if missing else "yes"]
        for work, missing in readiness.missing.items()
    ]
    lines = [
        plain(terminal.table([["part", "here"], *parts])),
        "",
        terminal.table([["work", "can run"], *works]),
    ]
    if arch := readiness.skipped_arch:
        lines.append(f"The built-in kernels that are written for sm{arch} are skipped on this GPU.")
    lines += [
        f"Warning: {name} is set, and changes precision silently: {effect}."
        for name, effect in readiness.variables.items()
    ]
    return "\n".join(lines)
