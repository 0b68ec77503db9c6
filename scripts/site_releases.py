"""Times `gemmbench publish`, asv's explorer included, and its page, on made-up releases.

From the checkout: python -m scripts.site_releases --help
"""

import argparse
import tempfile
from pathlib import Path

from gemmbench import store
from gemmbench.stacks.releases import Releases
from gemmbench.store import asv_files
from gemmbench.store.asv_benchmarks import benchmarks_of
from scripts.site_scale import publish, time_to_open
from tests.browser import CHROMIUM
from tests.release_history import PROBLEMS, ReleaseHistory


def write_results(history: ReleaseHistory, results: Path) -> None:
    """As `track` stores them."""
    problems = list(map(str, PROBLEMS))
    benchmarks = [one for spec in history.specs for one in benchmarks_of("gemm", spec, problems)]
    Releases(results).add(dict.fromkeys(history.points))
    asv_files.add_to_listing(results, asv_files.listing_of(benchmarks))
    for index in range(len(history.points)):
        places, measurements = zip(*history.at(index), strict=True)
        store.add(results, places[0], measurements)
        asv_files.write_results(results, places[0], benchmarks, index, edited=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", type=int, default=70)
    parser.add_argument("--releases", type=int, default=35)
    parser.add_argument("--lines", default="cutlass", help="among which the releases are shared")
    parser.add_argument("--replays", type=int, default=0, help="kernels that are of a workload")
    parser.add_argument("--keep", type=Path, help="a folder for the results and the site")
    options = parser.parse_args()
    lines = options.lines.split(",")
    history = ReleaseHistory(options.kernels, options.releases, lines, options.replays)
    print(f"{len(history.specs)} kernels of {len(PROBLEMS)} shapes, {options.releases} releases")
    with tempfile.TemporaryDirectory() as scratch:
        results, site = (Path(options.keep or scratch, name) for name in ("results", "site"))
        if not results.exists():
            write_results(history, results)
        print(f"publish: {publish(results, site)}")
        if not (site / "explorer").exists():
            raise SystemExit("asv drew nothing, so that is not the whole of publish.")
        print(f"page: {(site / 'index.html').stat().st_size / 1e6:.1f} MB")
        print(time_to_open(site / "index.html") if CHROMIUM else "No chromium to open it in.")


if __name__ == "__main__":
    main()
