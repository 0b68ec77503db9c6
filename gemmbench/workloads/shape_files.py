"""Reading what --shapes is given: shapes, lists and tables of them, models and traces."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gemmbench.model.problem import Problem, Shape
from gemmbench.model.product import LeftOut, Product, merged_left_out
from gemmbench.support.errors import UsageError
from gemmbench.support.progress import warn
from gemmbench.workloads import models, reading, sources
from gemmbench.workloads.doubts import Doubts
from gemmbench.workloads.shape_tables import holds_sizes, table_problems
from gemmbench.workloads.sources import DEFAULT_TOKENS
from gemmbench.workloads.table_headers import find_header, order_in
from gemmbench.workloads.traces import OTHER_WORK
from gemmbench.workloads.tunable_op import is_tunable_op, tunable_problems
from gemmbench.workloads.weightless.client import has_transformers, model_workload

MOST_SHAPES, MOST_LINES = 10_000, 100_000
_TOO_MANY = f"there are more shapes than the limit, {MOST_SHAPES:,}."
_SEPARATORS = r"[,;\s]+"


@dataclass
class ShapeList:
    """Problems in the order given, and how often the models and traces among them run each."""

    tokens: Sequence[int] = DEFAULT_TOKENS["cuda"]
    tensor_parallel: int = 1
    folder: Path = Path()  # where relative paths start
    counts: Counter[Problem] = field(default_factory=Counter, init=False)
    notes: list[str] = field(default_factory=list, init=False)
    has_model: bool = field(default=False, init=False)
    _problems: dict[Problem, None] = field(default_factory=dict, init=False)

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(self._problems)

    def read(self, items: Iterable[str]) -> "ShapeList":
        for item in dict.fromkeys(items):
            has_sizes = re.match(r"[\s\[('\"]*[-+]?[0-9]+\s*[xX×*,+]", item)
            if has_sizes and not (
                sources.has_ending(item) or sources.local_path(item, self.folder)
            ):
                self._add(_parse_line(item))
                continue
            path = sources.locate(item, self.folder, "a shape, such as 128x2048x2048, nor a file")
            with sources.naming(item):
                self._read_file(path, item)
        return self

    def _add(self, problems: Iterable[Problem]) -> int:
        added = 0
        for problem in problems:
            self._problems[problem] = None
            added += 1
            if len(self._problems) > MOST_SHAPES:
                raise UsageError(_TOO_MANY)
        return added

    def _read_file(self, path: Path, name: str) -> None:
        text = sources.read_text(path)
        if sources.is_json(text) or ".json" in path.suffixes[-2:]:
            shapes = self._json_shapes(sources.parse_json(text), name)
            self.counts.update({Problem(shape): calls for shape, calls in shapes.items()})
            added = self._add(map(Problem, shapes))
        else:
            unfenced = re.sub(r"^```.*", "", text, flags=re.MULTILINE)  # as pasted from Markdown
            lines = list(io.StringIO(unfenced, newline=None))
            if len(lines) > MOST_LINES:
                raise UsageError(f"it has more lines than the limit, {MOST_LINES:,}.")
            doubts = Doubts()
            added = self._add(_problems_in(lines, doubts))
            for sentence in doubts.sentences:
                warn(f"{name}: {sentence}")
        if not added:
            raise UsageError(
                "it lists no shapes. Write one MxNxK on each line, or rows under M, N and K."
            )

    def _json_shapes(self, value: Any, name: str) -> dict[Shape, int]:
        if models.is_model_config(value):
            self.has_model, tokens = True, list(dict.fromkeys(self.tokens))
            shapes = self._model_shapes(value, tokens, name)
            if not models.text_type(value):
                warn(f"{name} names no model_type, so its layers are taken to be Llama's.")
            self.notes.append(
                f"{name}: {len(shapes)} shapes, for --tokens {','.join(map(str, tokens))} "
                f"and --tensor-parallel {self.tensor_parallel}."
            )
            return shapes
        workload = reading.recorded_workload(value)
        left_out = [row for row in workload.left_out if row.reason != OTHER_WORK]
        products = workload.products
        if workload.source == "trace":
            products = tuple(product for product in products if not product.group_sizes)
            left_out += merged_left_out(
                LeftOut(f"aten::{product.operator}", "a trace has no group sizes", product.calls)
                for product in workload.products
                if product.group_sizes
            )
        shapes = _plain_shapes(products)
        self.notes.append(f"{name}: shapes {len(shapes):,}, products {shapes.total():,}.")
        for row in left_out:
            warn(f"{name}: {row.calls:,} calls of {row.name} are left out: {row.reason}.")
        return shapes

    def _model_shapes(self, config: Any, tokens: list[int], name: str) -> Counter[Shape]:
        try:
            return models.model_shapes(config, tokens, self.tensor_parallel)
        except models.NotInTable as error:
            instead = "give --shapes a profiler trace of the model."
            if self.tensor_parallel > 1:
                raise UsageError(f"{error} Leave out --tensor-parallel, or {instead}") from None
            if not has_transformers():
                raise UsageError(f"{error} Install transformers, or {instead}") from None
        workload = model_workload(config, tokens, train=False, device="cpu")
        self.notes.append(f"{name}: {workload.notes[0]}")
        return _plain_shapes(workload.products)


def read_shapes(items: Iterable[str]) -> tuple[Problem, ...]:
    return ShapeList().read(items).problems


def _plain_shapes(products: Iterable[Product]) -> Counter[Shape]:
    """A call for each matrix of a batch, and for each group. The most arithmetic comes first."""
    shapes: Counter[Shape] = Counter()
    for product in products:
        if not product.group_sizes:
            shapes[Shape(*product.mnk)] += product.calls * product.batch * product.groups
        for size in filter(None, product.group_sizes):
            sizes = list(product.mnk)
            sizes[product.divided_axis] = size
            shapes[Shape(sizes[0], sizes[1], sizes[2])] += product.calls
    return Counter(dict(sorted(shapes.items(), key=lambda pair: -pair[0].flops * pair[1])))


def _parse_line(line: str) -> list[Problem]:
    bare = re.sub(r"[\"'\[\]]", "", " ".join(line.split()))
    if re.fullmatch(r"\(? ?[0-9.]+([,; ]+[0-9.]+){2,}[,; )]*", bare[:200]):
        raise UsageError(
            f"{bare[:40]!r} does not say which size is which. "
            "Write MxNxK, or in a file put a header of M, N and K above the rows."
        )
    words = re.split(_SEPARATORS, re.sub(r" (?=[xX×*+)])|(?<=[xX×*+(]) ", "", bare))
    # A long word is cut for the message's sake, unless it lists its groups' rows.
    return [Problem.parse(word if "+" in word else word[:100]) for word in _within_limit(words)]


def _within_limit(words: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(filter(None, words)))
    if len(distinct) > MOST_SHAPES:
        raise UsageError(_TOO_MANY)
    return distinct


def _problems_in(lines: list[str], doubts: Doubts) -> Iterator[Problem]:
    if header := find_header(lines):
        return table_problems(lines, header, doubts)
    return tunable_problems(lines, doubts) if is_tunable_op(lines) else _listed(lines, doubts)


def _listed(lines: list[str], doubts: Doubts) -> Iterator[Problem]:
    begun, seen = False, set()
    for number, line in enumerate(lines, start=1):
        if line in seen:
            continue
        seen.add(line)
        bare = line.split("#")[0]
        order = order_in(line) or order_in(re.sub(_SEPARATORS, "_", line))
        if order and not holds_sizes(bare):
            if not order.endswith("MNK"):
                doubts.add(number, f"says {'x'.join(order)}, but a list is read as MxNxK")
            continue
        if not begun and _is_title(bare):
            if holds_sizes(bare):
                doubts.left_out(number, "a title")
            continue
        try:
            problems = _parse_line(bare)
        except UsageError as error:
            table = "" if begun or "header" in str(error) else " A table needs M, N and K columns."
            raise UsageError(f"line {number}: {error}{table}") from None
        begun = begun or bool(problems)
        yield from problems


def _is_title(line: str) -> bool:
    has_sizes = re.search(r"[0-9]\s*[xX×*,;\t]\s*[0-9]+(?![0-9A-WYZa-wyz])", line)
    return not has_sizes and bool(re.search(r"[^\W\d]{3}", line))
