"""One asv command's state. asv gives its repository and machine no way to be handed it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gemmbench import store
from gemmbench.model.point import Point
from gemmbench.workflows.config import Config
from gemmbench.workflows.project import Project
from gemmbench.workflows.request import Request

_current: "Session | None" = None


@dataclass
class Session:
    project: Project
    # The points that the user asked for by name. Only these may get an environment of their own.
    named: set[Point] = field(default_factory=set)
    # The commits of the ranges that have been resolved, by hash.
    commits: dict[str, Point] = field(default_factory=dict)
    # asv's record of the machine, which follows the device of the line being measured.
    machine: Any = None

    @cached_property
    def stored_commits(self) -> dict[str, Point]:
        """By hash, so that publishing needs none of the repositories."""
        return {point.hash: point for point in store.commits(self.project.results)}


def begin(conf: Any) -> Session:
    global _current
    _current = Session(Project(Config.from_values(vars(conf)), Request()))
    return _current


def current() -> Session:
    assert _current is not None
    return _current
