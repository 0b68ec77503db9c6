"""Reading what --workload is given: captured files, profiler traces and models."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmbench.model.product import LeftOut, Workload, merged, merged_left_out
from gemmbench.support.errors import UsageError
from gemmbench.workloads import sources
from gemmbench.workloads.models import is_model_config
from gemmbench.workloads.trace_events import trace_events
from gemmbench.workloads.traces import trace_workload
from gemmbench.workloads.weightless.client import model_workload
from gemmbench.workloads.workload_file import is_workload, parse_workload

MOST_PRODUCTS = 10_000


def read_workload(
    items: Sequence[str],
    *,
    device: str = "cuda",
    tokens: Sequence[int] = (),
    train: bool = False,
    folder: Path = Path(),
) -> Workload:
    """All of `items`, added up. `device`, `tokens` and `train` are for the models among them."""
    parts, has_model = [], False
    counts = list(dict.fromkeys(tokens or sources.DEFAULT_TOKENS[device]))
    for item in dict.fromkeys(items):
        path = sources.locate(item, folder, "a file")
        with sources.naming(item):
            value = _read_json(path)
            if is_model_config(value):
                has_model = True
                parts.append(model_workload(value, counts, train=train, device=device))
            else:
                parts.append(recorded_workload(value))
    if (tokens or train) and not has_model:
        option = "--tokens" if tokens else "--train"
        raise UsageError(f"{option} is for a model. Give --workload its config.json or its name.")
    if not parts:
        raise UsageError("A workload needs a captured file, a profiler trace or a model.")
    return _within_limit(parts[0] if len(parts) == 1 else _added(parts))


def names_a_model(items: Sequence[str], folder: Path = Path()) -> bool:
    for item in items:
        path = sources.locate(item, folder, "a file")
        # A config is small. A large trace is not worth reading twice, and a pipe cannot be.
        if path.is_file() and path.stat().st_size <= sources.LARGEST_FILE:
            with sources.naming(item):
                if is_model_config(_read_json(path)):
                    return True
    return False


def recorded_workload(value: Any) -> Workload:
    """From the JSON of a captured file or a trace."""
    if (events := trace_events(value)) is not None:
        return trace_workload(events)
    if isinstance(value, dict) and is_workload(value):
        return parse_workload(value)
    raise UsageError(
        "this JSON is neither a model's config.json nor a profiler trace, "
        "nor a file from `gemmbench capture`."
    )


def _read_json(path: Path) -> Any:
    text = sources.read_text(path)
    if not text.strip():
        raise UsageError("this file is empty.")
    if not sources.is_json(text):
        raise UsageError(
            "this is not JSON, as a captured file, a profiler trace and a model's config are. "
            "A list or table of shapes goes to --shapes."
        )
    return sources.parse_json(text)


def _added(parts: list[Workload]) -> Workload:
    """Shares become those of all the traces' time, and are unknown if a part has no times."""
    totals = [_seconds_in_all(part) for part in parts]
    left_out = [
        replace(row, share=row.share * total / sum(totals) if all(totals) and row.share else None)
        for part, total in zip(parts, totals, strict=True)
        for row in part.left_out
    ]
    return Workload(
        merged(product for part in parts for product in part.products),
        merged_left_out(left_out),
        parts[0].source,
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def _seconds_in_all(workload: Workload) -> float:
    in_products = sum(product.seconds or 0 for product in workload.products)
    share = 1 - sum(row.share or 0 for row in workload.left_out)
    return in_products / share if share > 0 else 0


def _within_limit(workload: Workload) -> Workload:
    """A long run with changing sizes is still of use, without its smallest products."""
    kept, rest = workload.products[:MOST_PRODUCTS], workload.products[MOST_PRODUCTS:]
    if not rest:
        return workload
    total = _seconds_in_all(workload)
    dropped = LeftOut(
        f"the {len(rest):,} products with the least arithmetic",
        f"a workload holds up to {MOST_PRODUCTS:,}",
        sum(product.calls for product in rest),
        sum(product.seconds or 0 for product in rest) / total if total else None,
    )
    return replace(workload, products=kept, left_out=(dropped, *workload.left_out))
