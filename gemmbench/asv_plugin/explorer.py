"""Mending the published copy of asv's explorer."""

from pathlib import Path


def show_every_line(explorer: Path) -> None:
    """asv opens a graph on its first branch alone, where most kernels have nothing to draw."""
    script = explorer / "graphdisplay.js"
    text = script.read_text(encoding="utf-8")
    mended = text.replace("state[param] = [values[0]];", "state[param] = values;")
    script.write_text(mended, encoding="utf-8")
