"""`gemmbench track`."""

from pathlib import Path

from gemmbench import store
from gemmbench.asv_plugin import driver, session
from gemmbench.asv_plugin.session import Session
from gemmbench.model.history import History, Place
from gemmbench.report import site, terminal, words
from gemmbench.stacks import git
from gemmbench.stacks.stack import choose_device
from gemmbench.support.errors import Unavailable
from gemmbench.support.files import write_json
from gemmbench.support.progress import plain, say
from gemmbench.verdicts.changes import Change, changes_of
from gemmbench.verdicts.history import curves_of
from gemmbench.workflows import tracking
from gemmbench.workflows.jobs.points import PointJobs, Pools
from gemmbench.workflows.nightly.commits import worth_measuring
from gemmbench.workflows.publish import write_site
from gemmbench.workflows.request import Request, require_device

DEFAULT_RANGES = {
    "cuda": "cutlass-3.5.1..",
    "cpu": "numpy-2.1.3,numpy-2.2.6,numpy-2.3.0,numpy-2.3.5",
}
_RECENT_COMMITS = 10
_FOR_OWN_KERNELS = {**DEFAULT_RANGES, "cuda": "triton-3.4.0.."}


def track(
    request: Request,
    span: str | None,
    results: Path | None,
    output: Path,
    *,
    fresh: bool,
    pools: Pools | None = None,
) -> int:
    conf = driver.load_config(results)
    site.require_replaceable(output)
    on_cluster = pools is not None and pools.remote
    device = request.device or ("cuda" if on_cluster else choose_device(None))
    if not on_cluster:
        require_device(device)
    with tracking.opened(conf, request) as now:
        span = span or _default_range(now, request, now.device or device)
        points = now.resolve(span, request.repo, request.build)
        if not points:
            raise Unavailable(f"{span} holds no release or commit that is known here")
        now.named.update(points)
        jobs = PointJobs(now, request, pools) if pools else None
        if jobs:
            plan = jobs.plan(points, fresh=fresh)
        else:
            plan = tracking.plan_of(now, points, request.match, fresh=fresh)
        for point in points:
            if not plan.cases[point.line]:
                now.not_measured[point] = f"no kernel here uses {point.line}"
        if stored := len(points) - len(plan.missing) - len(now.not_measured):
            say(f"Already stored: {stored} of {len(points)} points.")
        places = list(plan.places.values())
        if plan.missing and not on_cluster:
            tracking.build_ahead(now, plan.missing)
        if jobs:
            places += _unlike(jobs.measure(plan.missing), plan)
        elif plan.missing:
            now.wanted = plan.missing
            driver.run(conf, list(plan.missing))
        history = store.read_all(now.results)
        measured = _report(now, history, plan, places, request.json)
        if measured:
            write_site(conf, history, output)
    return 0 if measured else 3


def _unlike(places: list[Place], plan: tracking.Plan) -> list[Place]:
    others = [place for place in places if place != plan.places[place.point]]
    if others:
        say(
            f"Warning: {', '.join(str(place.point) for place in others)} ran on another machine or "
            "stack than the rest, and so lie on another curve. Choose GPUs or nodes of one kind."
        )
    return others


def _report(
    now: session.Session,
    history: History,
    plan: tracking.Plan,
    places: list[Place],
    json: Path | None,
) -> bool:
    """Prints these places' part of the history, and says whether any of it was measured."""
    paths = {place.path(now.results) for place in places}
    keys = {case.key for line in plan.cases.values() for case in line}
    records = [
        r
        for r in history.records
        if r.measurement.key in keys and r.place.path(now.results) in paths
    ]
    rows = []
    for curve in curves_of(records):
        changes = [_from_its_start(change, history) for change in changes_of(curve)]
        shown = [point for point in plan.places if point.line == curve.line]
        print(terminal.history_report(curve, changes, shown), end="\n\n")
        rows += [
            {
                **{"kernel": change.kernel, "change": change.kind},
                **{"before": change.before and str(change.before), "after": str(change.after)},
                **{"problems": [step.after.problem for step in change.steps]},
                "sentence": words.sentence(change),
            }
            for change in changes
        ]
    for point, reason in now.not_measured.items():
        print(plain(f"Not measured: {point}: {reason}"))
    measured = sorted({r.place.point for r in records if r.measurement.status != "skipped"})
    if json:
        skipped = {str(point): reason for point, reason in now.not_measured.items()}
        report = {"schema": 1, "measured": list(map(str, measured)), "not_measured": skipped}
        write_json(json, {**report, "changes": rows})
    if not measured:
        print("Nothing could be measured.")
    return bool(measured)


def _from_its_start(change: Change, history: History) -> Change:
    """A fault that the range opens with may have a known beginning before the range."""
    if change.before or change.kind != "broke":
        return change
    curve, case = change.curve, change.largest.after
    (whole,) = curves_of(
        record
        for record in history.records
        if (record.place.machine, record.place.curve) == (curve.machine, curve.stack)
        and record.place.point.line == curve.line
        and (record.measurement.kernel, record.measurement.fingerprint)
        == (case.kernel, case.fingerprint)
    )
    earlier = (
        other
        for other in changes_of(whole)
        for step in other.steps
        if (other.kind, step.after.problem) == ("broke", case.problem)
        and other.after <= change.after
        and not (step.fixed_in and step.fixed_in <= change.after)
    )
    return next(earlier, change)


def _default_range(now: Session, request: Request, device: str) -> str:
    """For a suite's own kernels: its recent commits, or releases until it has two."""
    if request.kernels_file or request.repo:
        return DEFAULT_RANGES[device]
    if recent := _recent_commits(now):
        now.resolve(recent)  # so that its kernels are listed even if the work tree does not import
    if not any(suite.kernels_file for suite in now.suites):
        return DEFAULT_RANGES[device]
    specs = [spec for suite in now.suites for spec in suite.specs]
    uses_triton = any(spec.may_use("triton") for spec in specs)
    return recent or (_FOR_OWN_KERNELS if uses_triton else DEFAULT_RANGES)[device]


def _recent_commits(now: Session) -> str:
    own = now.catalog.default
    if own is None or own.is_shallow or not (commits := own.points()):
        return ""
    recent = worth_measuring(commits, own, now.results)[-_RECENT_COMMITS:]
    kept = [p.commit for p in recent if git.maybe(Path(), "ls-tree", p.commit, "asv.conf.json")]
    return ",".join(kept) if len(kept) > 1 else ""
