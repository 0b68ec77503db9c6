"""Times the findings, the page and asv's explorer on a generated, noisy history.

From the checkout: python -m scripts.site_scale --help
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from gemmbench import store
from gemmbench.model.point import Point
from gemmbench.stacks.releases import Releases
from gemmbench.store.asv_benchmarks import class_name
from gemmbench.support.files import write_json
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import curves_of
from tests.browser import CHROMIUM, DESKTOP, chromium
from tests.histories import NoisyHistory

KERNELS, PROBLEMS, ROUNDS = 50, 6, 20
ERRORS = ("relative", "worst_row", "largest_absolute", "bias", "budget", "budget_used")
STACK = {"gpu": "A GPU", "driver": "580.1", "nvcc": "13.0", "torch": "2.11.0", "variables": {}}
LAUNCH = {"name": "k" * 200, "grid": [132, 1, 1], "block": [384, 1, 1], "registers": 168}
SERIES = {
    "time_gemm": lambda m: m.time.value,
    "track_ratio": lambda m: m.ratio.value,
    "track_error": lambda m: m.error,
}


def write_measurements(history: NoisyHistory, results: Path) -> None:
    """As bulky as real ones, with times over three decades and errors that never repeat."""
    for position in range(history.points):
        places, measurements = zip(*history.at(position), strict=True)
        for index, m in enumerate(measurements):
            scale = 10 ** (3 * index / len(measurements) - 1.5)
            m.samples = [float(f"{scale * seconds:.5g}") for seconds in m.samples]
            m.control_samples = [float(f"{scale * seconds:.5g}") for seconds in m.control_samples]
            m.errors = {name: round(history.draw.gauss(2e-3, 2e-5), 8) for name in ERRORS}
            m.stack, m.launches = STACK, [LAUNCH]
        store.add(results, places[0], measurements)


def write_asv_files(history: NoisyHistory, results: Path) -> None:
    """The same figures as asv stores them, on made-up releases, so that it needs no repository."""
    points = [Point("cutlass", (4, position, 0)) for position in range(history.points)]
    Releases(results).add(dict.fromkeys(points))
    params = [list(map(repr, history.problems))]
    names = {(k, s): f"gemm.{class_name(k)}.{s}" for k in history.kernels for s in SERIES}
    common = {"params": params, "param_names": ["problem"], "version": "f", "unit": "", "code": ""}
    listed = {name: {"name": name, "type": "track", **common} for name in names.values()}
    write_json(results / "benchmarks.json", {**listed, "version": 2})
    write_json(results / "gpu/machine.json", {"machine": "gpu", "version": 1})
    for position, point in enumerate(points):
        rows = {name: [[], params, "f"] for name in listed}
        for _, m in history.at(position):
            for series, figure in SERIES.items():
                rows[names[m.kernel, series]][0].append(figure(m))
        write_json(
            results / f"gpu/{point.hash[:8]}-env.json",
            {
                "version": 2,
                "commit_hash": point.hash,
                "date": position,
                "env_name": "env",
                "params": {"machine": "gpu"},
                "python": "3",
                "requirements": {},
                "env_vars": {},
                "result_columns": ["result", "params", "version"],
                "results": rows,
            },
        )


def publish(results: Path, site: Path) -> str:
    command = [sys.executable, "-m", "gemmbench", "publish", "--results", results, "-o", site]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("gemmbench publish failed.")
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return f"{wall:.1f} s, {cpu:.1f} s of CPU, at most {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def time_to_open(page_file: Path) -> str:
    """Until the answer, the grid and the first graphs are all drawn."""
    with chromium() as browser:
        page = browser.new_page(viewport=DESKTOP, offline=True)
        debugger = page.context.new_cdp_session(page)
        debugger.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(page_file.as_uri(), wait_until="commit")
        drawn = "() => document.querySelector('#graphs .point') && performance.now()"
        opened = page.wait_for_function(drawn).json_value() / 1e3
        metrics = {
            m["name"]: m["value"] for m in debugger.send("Performance.getMetrics")["metrics"]
        }
    return (
        f"opens in {opened:.1f} s, with {metrics['TaskDuration']:.1f} s of CPU on its main thread"
    )


def score(history: NoisyHistory, findings: list[dict], unclear: list[dict]) -> Counter[str]:
    false, not_found = history.score(findings)
    doubted, missed = history.score(findings + unclear)
    counts = {"planted": len(history.planted), "found": len(history.planted) - len(not_found)}
    counts |= {"called unclear": len(not_found - missed), "missed": len(missed)}
    return Counter(counts | {"false": len(false), "outliers called unclear": len(doubted - false)})


def score_seeds(points: int, seeds: int) -> None:
    """In memory and with two rounds, which is much quicker."""
    total: Counter[str] = Counter()
    gc.disable()
    for seed in range(seeds):
        history = NoisyHistory(points, KERNELS, PROBLEMS, seed=seed, rounds=2)
        changes = changes_of(curves_of(history.records())[0])
        findings = [change.finding() for change in changes if change.is_regression]
        unclear = [change.finding() for change in changes if change.is_unclear]
        total.update(score(history, findings, unclear))
    print(dict(total))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1000)
    parser.add_argument("--seeds", type=int, help="only score the findings, on this many histories")
    parser.add_argument("--explorer", action="store_true", help="only time asv's explorer")
    options = parser.parse_args()
    print(f"{options.points} points of {KERNELS * PROBLEMS} cases")
    if options.seeds:
        score_seeds(options.points, options.seeds)
        return
    history = NoisyHistory(options.points, KERNELS, PROBLEMS, rounds=ROUNDS)
    with tempfile.TemporaryDirectory() as scratch:
        results, site = Path(scratch, "results"), Path(scratch, "site")
        if options.explorer:
            write_asv_files(history, results)
            cost = publish(results, site)
            print(f"explorer: {cost}" if (site / "explorer").exists() else "asv drew nothing.")
            return
        write_measurements(history, results)
        print(f"results: {sum(f.stat().st_size for f in results.glob('*/*')) / 1e6:.0f} MB")
        print(f"findings and page: {publish(results, site)}")
        report = json.loads((site / "findings.json").read_text())
        print(dict(score(history, report["findings"], report["unclear"])))
        print(f"page: {(site / 'index.html').stat().st_size / 1e6:.1f} MB")
        print(time_to_open(site / "index.html") if CHROMIUM else "No chromium to open it in.")


if __name__ == "__main__":
    main()
