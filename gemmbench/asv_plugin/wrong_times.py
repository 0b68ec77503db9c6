"""Keeping from asv the times of wrong results, which its files from earlier releases still hold."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gemmbench.model.measurement import Measurement
from gemmbench.store.asv_benchmarks import ERROR, SERIES, class_name
from gemmbench.store.asv_files import result_path
from gemmbench.store.measurements import failures

_TIMES = {series.method: series for series in SERIES if series is not ERROR}


def load_without_wrong_times(
    load: Callable[..., Any], path: str, machine_name: str | None = None
) -> Any:
    """Takes the place of asv's Results.load, through which each of its commands reads."""
    results, folder = load(path, machine_name), Path(path).parent
    wrong = _wrong_results(folder, folder.stat().st_mtime_ns).get(Path(path).name)
    if not wrong:
        return results
    for name, figures in results._results.items():
        kernel, method = f".{name}".split(".")[-2:]
        if method not in _TIMES or not figures or not results._benchmark_params[name]:
            continue
        for index, problem in enumerate(results._benchmark_params[name][0]):
            for m in wrong.get((kernel, problem), ()):
                if results.benchmark_version[name] in (None, m.fingerprint):
                    # To asv, null is a failure, and NaN a case that was not run.
                    figures[index] = None if _TIMES[method].has_failed(m) else math.nan
                    for column in filter(None, (results._samples[name], results._stats[name])):
                        column[index] = None
    return results


_ByCase = dict[tuple[str, str], list[Measurement]]


@functools.lru_cache(maxsize=8)
def _wrong_results(folder: Path, changed_at: int) -> dict[str, _ByCase]:
    """By the name of asv's file, and then by kernel and problem as asv writes them.

    Files are replaced whole, which moves the folder's `changed_at`, and so renews this.
    """
    found: dict[str, _ByCase] = {}
    for place, m in failures(folder):
        cases = found.setdefault(result_path(folder.parent, place).name, {})
        cases.setdefault((class_name(m.kernel), repr(m.problem)), []).append(m)
    return found
