"""Putting the page together as one file, which asks the network for nothing."""

import importlib.resources
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from gemmbench.model.history import curve_id
from gemmbench.report import words
from gemmbench.report.site import evidence, links, plots
from gemmbench.report.site.grid import SIGNS, Grid, grid_of
from gemmbench.stacks import lines
from gemmbench.verdicts.bit_changes import BitChange, bit_changes_of
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve

_HERE = Path(__file__).parent
_GAINS = ("more accurate", "faster", "turned right")


class _Section(NamedTuple):
    id: str
    curve: Curve
    grid: Grid
    measured_at: str
    worst: Change | None  # whose graphs are drawn first
    bit_changes: list[BitChange]

    @property
    def has_drift_control(self) -> bool:
        return any("†" in cell.figures for row in self.grid.rows.values() for cell in row)


def render(
    curves: list[Curve], changes: list[Change], damage: list[str], *, has_explorer: bool
) -> str:
    """`changes` come worst first."""
    sections = _sections([curve for curve in curves if curve.kernels_run], changes)
    machines = list(dict.fromkeys(section.curve.machine for section in sections))
    findings = [change for change in changes if change.is_regression]
    stacks = Counter((section.curve.machine, section.curve.line) for section in sections)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "words": words,
        "links": links,
        "evidence": evidence,
        "plots": plots,
        "signs": SIGNS,
        "section_id": _section_id,
        "source": _source,
        "has_other_stacks": lambda curve: stacks[curve.machine, curve.line] > 1,
    }
    page = templates.get_template("index.html").render(
        findings=findings,
        tally=_tally(findings),
        unclear=[change for change in changes if change.is_unclear],
        gains=[change for change in changes if change.kind in _GAINS],
        sections=sections,
        tradeoffs=_tradeoffs(machines, curves),
        damage=damage,
        has_explorer=has_explorer,
        plotly=_plotly() if sections else "",
    )
    return page.encode(errors="replace").decode()  # a log can hold half of a character


def _tally(findings: list[Change]) -> str:
    still_open, fixed = sum(c.is_open for c in findings), sum(bool(c.fixed_in) for c in findings)
    dropped = len(findings) - still_open - fixed
    return f"{still_open} open, {fixed} fixed" + f", {dropped} no longer tracked" * bool(dropped)


def _sections(curves: list[Curve], changes: list[Change]) -> list[_Section]:
    """GPUs first, lines in their usual order, and a line's newest stack before its older ones."""

    def order(section: _Section) -> tuple[bool, bool, str, int, str]:
        curve = section.curve
        place = list(lines.names()).index(curve.line) if curve.line in lines.names() else -1
        return curve.abandoned, "driver" not in curve.stack, curve.machine, place, curve.line

    sections = []
    for curve in curves:
        own = [change for change in changes if change.curve is curve]
        grid, worst = grid_of(curve, own), next(iter(own), None)
        last, bits = plots.measured_last(curve), bit_changes_of(curve)
        sections.append(_Section(_section_id(curve), curve, grid, last, worst, bits))
    sections.sort(key=lambda section: section.measured_at, reverse=True)
    return sorted(sections, key=order)


def _tradeoffs(machines: list[str], curves: list[Curve]) -> dict[str, list[dict[str, Any]]]:
    """A machine that ran one precision has nothing to trade, so it is drawn only if all did."""
    current = [curve for curve in curves if not curve.abandoned]
    plotted = {m: plots.tradeoff([c for c in current if c.machine == m]) for m in machines}
    plotted = {machine: rows for machine, rows in plotted.items() if rows}
    claims = {m: {kernel["claim"] for kernel in rows[0]["kernels"]} for m, rows in plotted.items()}
    return {
        machine: rows for machine, rows in plotted.items() if len(claims[machine]) > 1
    } or plotted


def _section_id(curve: Curve) -> str:
    return "line-" + curve_id({**curve.stack, " machine": curve.machine, " line": curve.line})


def _source(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _plotly() -> str:
    bundle = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    return bundle.read_text(encoding="utf-8").replace("</script", r"<\/script")
