"""What `init`, `list` and `prepare` did, for the terminal."""

import os
import shlex

from gemmbench.model.setting_up import CaseList, NewSuite, Preparation
from gemmbench.report import coverage, terminal, words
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
    rows = [["case", "dtype", "A", "B", "bias", "batch", "claims", "calls", f"on {listing.device}"]]
    for case, reason in listing.cases:
        form = case.form
        rows.append(
            [
                words.case_text(case.name),
                form.dtype,
                form.a_layout,
                form.b_layout,
                "yes" if form.bias else "no",
                f"{form.groups} groups" if form.groups > 1 else str(form.batch),
                case.spec.claim,
                str(case.calls or ""),
                f"skipped: {reason}" if reason else "runs",
            ]
        )
    if not listing.coverage.products:
        rows = [[*first, runs] for *first, _, runs in rows]
    said = map(terminal.paragraph, coverage.sentences(listing.coverage))
    return plain("\n".join([terminal.table(rows), *said]))


def preparation_text(done: Preparation) -> str:
    missing = [f"Not prepared: {point}: {reason}" for point, reason in done.unavailable.items()]
    advice = f"Copy wheels/, tags/ and builds/ from {done.cache} into the host's cache folder."
    return plain("\n".join([*missing, *done.failed_builds, advice]))
