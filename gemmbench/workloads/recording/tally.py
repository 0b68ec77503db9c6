"""Counting a program's calls, in bounded memory however long it runs."""

import os
import threading
from collections.abc import Callable
from dataclasses import replace

from gemmbench.model.product import LeftOut, Product, Workload, merged, merged_left_out
from gemmbench.workloads.signatures import why_invalid

Entry = Product | LeftOut  # of one call
# Experts get other tokens in every layer and step, so hardly two grouped calls are alike.
MOST_SPLITS = 32
MOST_ENTRIES = 100_000
_OVERFLOW = LeftOut("later products", f"capture tells apart up to {MOST_ENTRIES:,}", 1)


class Tally:
    def __init__(self, on_count: Callable[[Entry, int], None] = lambda entry, calls: None) -> None:
        """`on_count` is told each entry's new total, by one thread at a time."""
        self._on_count = on_count
        self._begin()
        # A forked process counts from zero, and must not inherit a lock that is held.
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self._calls: dict[Entry, int] = {}
        self._splits: dict[Product, list[Product]] = {}
        self._lock = threading.RLock()

    def add(self, entry: Entry, calls: int = 1) -> None:
        with self._lock:
            if isinstance(entry, Product) and entry not in self._calls:
                entry = self._admitted(entry)
            self._calls[entry] = self._calls.get(entry, 0) + calls
            self._on_count(entry, self._calls[entry])

    def _admitted(self, product: Product) -> Entry:
        """The entry that a product not seen before is counted as."""
        if reason := why_invalid(product):
            return LeftOut(f"aten::{product.operator}", f"it {reason}", 1)
        if len(self._calls) >= MOST_ENTRIES:
            return _OVERFLOW
        if product.group_sizes:
            splits = self._splits.setdefault(replace(product, group_sizes=()), [])
            if len(splits) >= MOST_SPLITS:
                return min(splits, key=lambda kept: _distance(kept, product))
            splits.append(product)
        return product

    def workload(self) -> Workload:
        with self._lock:
            return workload_of([replace(entry, calls=n) for entry, n in self._calls.items()])


def workload_of(entries: list[Entry]) -> Workload:
    return Workload(
        merged(entry for entry in entries if isinstance(entry, Product)),
        merged_left_out(entry for entry in entries if isinstance(entry, LeftOut)),
    )


def _distance(one: Product, other: Product) -> int:
    """Time depends on how uneven the groups are, and hardly on their order."""
    pairs = zip(sorted(one.group_sizes), sorted(other.group_sizes), strict=True)
    return sum(abs(left - right) for left, right in pairs)
