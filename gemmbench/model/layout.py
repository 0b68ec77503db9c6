"""How a matrix lies in memory."""

from collections.abc import Mapping
from typing import NamedTuple

from gemmbench.model.spec import Spec
from gemmbench.support.declarations import one_of


class Layout(NamedTuple):
    column: bool = False  # column-major
    sliced: bool = False  # from a wider tensor, so that rows need not stay aligned
    padded: bool = False  # to a stride that keeps every row aligned
    strided: bool = False  # every second element
    offset: bool = False  # by one element

    def __str__(self) -> str:
        return "+".join(name for name in self._fields if getattr(self, name)) or "row"

    @classmethod
    def parse(cls, text: str) -> "Layout":
        words = {one_of("layout", word, ("row", *cls._fields)) for word in text.split("+")}
        return cls(*(name in words for name in cls._fields))


Layouts = Mapping[str, Layout]  # by operand, and "out"


def declared_layouts(spec: Spec) -> dict[str, Layout]:
    return {"a": Layout.parse(spec.a_layout), "b": Layout.parse(spec.b_layout)}


def layouts_text(layouts: Layouts) -> str:
    """As `check --once` takes it."""
    return ",".join(f"{name}={layout}" for name, layout in layouts.items())


def parse_layouts(text: str) -> dict[str, Layout]:
    pairs = (item.partition("=") for item in text.split(",") if item)
    return {name.strip(): Layout.parse(layout.strip()) for name, _, layout in pairs}
