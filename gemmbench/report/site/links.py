"""Where a change leads: to upstream's pages, and to the command that bisects it."""

import re
import shlex
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve


class Link(NamedTuple):
    label: str
    text: str
    url: str  # empty if there is no web page to go to


def links_of(change: Change) -> list[Link]:
    if change.after.commit:
        points = {"Last good": change.before, "First bad": change.after, "Fixed": change.fixed_in}
        return [
            Link(label, f"{point.release} {point.subject}".strip(), _web_only(point.url))
            for label, point in points.items()
            if point
        ]
    links = [_commits_between("Came in", change.before, change.after)]
    if fix := change.fixed_in:
        wrong = (p for p in change.curve.points if change.after <= p < fix)
        last = max(p for p in wrong if _ran(change, p))
        links.append(_commits_between("Fixed", last, fix))
    return [link for link in links if link]


def bisect_command(change: Change) -> str | None:
    """None if no point is known to be good."""
    if change.before is None:
        return None
    m = change.largest.after
    command = ["gemmbench", "bisect", str(change.before), str(change.after)]
    only = f"{m.kernel}/"  # or it would match every kernel whose name starts the same
    command += [f"-k{only}"] if only.startswith("-") else ["-k", only]
    command += [*m.workload, "--shapes", m.problem]
    return shlex.join([*command, *device_options(change.curve, m)])


def device_options(curve: Curve, m: Measurement) -> list[str]:
    """What a command needs to run where this measurement did."""
    on_gpu = "gpu" in m.stack or "driver" in curve.stack or m.timer in ("graph", "events")
    line = lines.find(curve.line)
    return [] if on_gpu or (line and line.device == "cpu") else ["--device", "cpu"]


def _ran(change: Change, point: Point) -> bool:
    return any(m.status != "skipped" for m in change.curve.at(change.kernel, point))


def _commits_between(label: str, old: Point | None, new: Point) -> Link | None:
    if old is None or not lines.get(new.line).repository:
        return None
    tags = f"v{old.release}...v{new.release}"
    return Link(label, f"the commits of {tags}", f"{lines.get(new.line).upstream}/compare/{tags}")


def _web_only(url: str) -> str:
    return url if re.match(r"https?://", url, re.IGNORECASE) else ""
