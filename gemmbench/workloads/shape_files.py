"""Reading what --shapes is given: shapes, lists and tables of them, models and traces."""

import gzip
import io
import json
import logging
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from gemmbench.model.problem import Problem, Shape
from gemmbench.support.errors import UsageError, suggest
from gemmbench.workloads import hub, models, shape_tables, traces

MOST_SHAPES, MOST_LINES = 10_000, 100_000
LARGEST_FILE, LARGEST_TRACE = 2**23, 2**30
# A step of decoding and a prompt. A CPU would take minutes over each of a prompt's products.
DEFAULT_TOKENS = {"cuda": (16, 2048), "cpu": (16,)}
_TOO_MANY = f"there are more shapes than the limit, {MOST_SHAPES:,}."
_SEPARATORS = r"[,;\s]+"
_FIRST_BYTES, _CHUNK_BYTES = 4096, 2**24


@dataclass
class Workload:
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

    def read(self, items: Iterable[str]) -> "Workload":
        for item in dict.fromkeys(items):
            path = self.folder / os.path.expanduser(item)  # noqa: PTH111  (Path's raises)
            if not (item.strip() and _exists(path)):
                if re.match(r"[\s\[('\"]*[-+]?[0-9]+\s*[xX×*,]", item) and not _has_ending(item):
                    self._add(_parse_line(item))
                    continue
                if not hub.is_model_name(item, self.folder):
                    raise UsageError(_not_found(item, path))
                path = hub.fetch_config(item)
            elif path.is_dir():
                path /= "config.json"
                if not path.is_file():
                    raise UsageError(f"{item} is a folder, and holds no model's config.json.")
            try:
                self._read_file(path, item)
            except UsageError as error:
                joint = "," if str(error).startswith("line ") else ":"
                raise UsageError(f"{item}{joint} {error}") from None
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
        text = _read_text(path)
        if _is_json(text) or ".json" in path.suffixes[-2:]:
            shapes = self._json_shapes(_parse_json(text), name)
            self.counts.update({Problem(shape): calls for shape, calls in shapes.items()})
            added = self._add(map(Problem, shapes))
        else:
            unfenced = re.sub(r"^```.*", "", text, flags=re.MULTILINE)  # as pasted from Markdown
            lines = list(io.StringIO(unfenced, newline=None))
            if len(lines) > MOST_LINES:
                raise UsageError(f"it has more lines than the limit, {MOST_LINES:,}.")
            header = shape_tables.find_header(lines)
            added = self._add(
                shape_tables.table_problems(lines, header) if header else _listed(lines)
            )
        if not added:
            raise UsageError(
                "it lists no shapes. Write one MxNxK on each line, or rows under M, N and K."
            )

    def _json_shapes(self, value: Any, name: str) -> dict[Shape, int]:
        events = value.get("traceEvents") if isinstance(value, dict) else value
        if isinstance(value, dict) and models.is_model_config(value):
            self.has_model, tokens = True, list(dict.fromkeys(self.tokens))
            shapes = models.model_shapes(value, tokens, self.tensor_parallel)
            self.notes.append(
                f"{name}: {len(shapes)} shapes, for --tokens {','.join(map(str, tokens))} "
                f"and --tensor-parallel {self.tensor_parallel}."
            )
            return shapes
        if not isinstance(events, list) or (
            events is value and not any(e is None or isinstance(e, traces.Call) for e in events)
        ):
            raise UsageError("this JSON is neither a model's config.json nor a profiler trace.")
        shapes, left_out = traces.trace_shapes(events)
        self.notes.append(f"{name}: shapes {len(shapes):,}, products {shapes.total():,}.")
        self.notes += [
            f"Warning: {name}: {calls:,} calls of {operator} are left out: it has no plain M×N×K."
            for operator, calls in left_out.items()
        ]
        return dict(sorted(shapes.items(), key=lambda pair: -pair[0].flops * pair[1]))


def read_shapes(items: Iterable[str]) -> tuple[Problem, ...]:
    return Workload().read(items).problems


def suggest_file(missing: Path) -> str:
    try:
        names = [path.name for path in missing.parent.glob("[!.]*") if path.is_file()]
    except (OSError, ValueError):
        return ""
    return suggest(missing.name, names)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):  # too long to be a name
        return False


def _has_ending(item: str) -> bool:
    return bool(re.search(r"\.[a-zA-Z]+$", item))


def _not_found(item: str, path: Path) -> str:
    nearest = suggest_file(path)
    if _has_ending(item) or "/" in item:
        return f"There is no file {path}.{nearest}"
    return (
        f"{item!r} is neither a shape, such as 128x2048x2048, nor a file, nor a model's whole "
        f"name, such as openai-community/gpt2.{nearest}"
    )


def _parse_line(line: str) -> list[Problem]:
    bare = re.sub(r"[\"'\[\]]", "", " ".join(line.split()))
    if re.fullmatch(r"\(? ?[0-9.]+([,; ]+[0-9.]+){2,}[,; )]*", bare[:200]):
        raise UsageError(
            f"{bare[:40]!r} does not say which size is which. "
            "Write MxNxK, or in a file put a header of M, N and K above the rows."
        )
    words = re.split(_SEPARATORS, re.sub(r" (?=[xX×*])|(?<=[xX×*]) ", "", bare))
    return [Problem.parse(word[:100]) for word in _within_limit(words)]


def _within_limit(words: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(filter(None, words)))
    if len(distinct) > MOST_SHAPES:
        raise UsageError(_TOO_MANY)
    return distinct


def _listed(lines: list[str]) -> Iterator[Problem]:
    begun, seen = False, set()
    for number, line in enumerate(lines, start=1):
        if line in seen:
            continue
        seen.add(line)
        bare = line.split("#")[0]
        if not begun and _is_title(bare):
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


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            if file.peek(2).startswith(b"\x1f\x8b"):
                with gzip.open(file) as unpacked:
                    return _read_within_limit(unpacked, 0)  # type: ignore[arg-type]
            return _read_within_limit(file, os.fstat(file.fileno()).st_size)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UsageError("this gzip file is damaged or cut short.") from None
    except OSError as error:
        raise UsageError(f"{error.strerror or error}.") from None


def _read_within_limit(file: IO[bytes], known_size: int) -> str:
    start = file.read(_FIRST_BYTES)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError("this is a workbook or an archive. Save the table as CSV.")
    beginning = _decoded(start)
    if "\0" in beginning:
        raise UsageError("this is not a text file.")
    limit, kind = (LARGEST_TRACE, "JSON") if _is_json(beginning) else (LARGEST_FILE, "a list")
    data = io.BytesIO()
    data.write(start)
    while max(data.tell(), known_size) <= limit and (chunk := file.read(_CHUNK_BYTES)):
        data.write(chunk)
    if max(data.tell(), known_size) > limit:
        raise UsageError(f"it is over the limit for {kind}, {limit // 2**20:,} MiB.")
    return _decoded(data.getvalue()).lstrip("\ufeff")


def _decoded(data: bytes) -> str:
    """Not by the statistics of letters, which take a short list of numbers for Chinese."""
    from bs4.dammit import UnicodeDammit  # slow to import, and most commands read no file

    logging.getLogger("bs4.dammit").disabled = True  # it warns of lost characters in an empty file
    encodings = [json.detect_encoding(data), "cp1252", "latin-1"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""


def _is_json(text: str) -> bool:
    return bool(re.match(r"\s*(\{|\[\s*\{)", text))


def _parse_json(text: str) -> Any:
    try:
        # Not strict, since the profiler leaves control characters in names as they are.
        return json.loads(text, object_hook=traces.slimmed, strict=False)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"line {error.lineno}: the JSON is damaged or cut short ({error.msg})."
        ) from None
    except (RecursionError, ValueError):
        raise UsageError("the JSON is nested too deeply, or has too long a number.") from None
