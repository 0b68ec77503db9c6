"""What `init`, `list` and `prepare` did, for the terminal."""

import os
import shlex

from gemmbench.model.setting_up import CaseList, NewSuite, Preparation
from gemmbench.report import terminal
from gemmbench.support.progress import plain


def new_suite_text(suite: NewSuite) -> str:
    lines = [
        f"{'Wrote' if written else 'Kept '} {os.path.relpath(path)}"
        for path, written in suite.written.items()
    ]
    if suite.not_ignored:
        lines.append(f"Add to .gitignore: {' '.join(suite.not_ignored)}")
    folder, kernels = os.path.relpath(suite.kernels_file.parent), suite.kernels_file.name
    lines += ["", "Next:"]
    if folder != os.curdir:
        lines.append(f"  cd {shlex.quote(folder)}")
    commit = "commit these files" if suite.in_repository else "run git init there and commit"
    lines += [
        f"  gemmbench check --kernels {kernels}",
        "  gemmbench track",
        f"Import your own code in {kernels}. To track and bisect its commits, {commit}.",
    ]
    return plain("\n".join(lines))


def case_table(listing: CaseList) -> str:
    rows = [["case", "claims", "calls", f"on {listing.device}"]]
    for case, calls, reason in listing.cases:
        runs = f"skipped: {reason}" if reason else "runs"
        rows.append([case.name, case.spec.claim, str(calls or ""), runs])
    if not listing.has_calls:
        rows = [[name, claim, runs] for name, claim, _, runs in rows]
    return plain(terminal.table(rows))


def preparation_text(done: Preparation) -> str:
    missing = [f"Not prepared: {point}: {reason}" for point, reason in done.unavailable.items()]
    advice = f"Copy wheels/ and builds/ from {done.cache} into the host's cache folder."
    return plain("\n".join([*missing, *done.failed_builds, advice]))
