"""`check --all-configs`: an autotuner picks by timing, so any configuration may run one day."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gemmbench.backends import registry, tiles
from gemmbench.backends.backend import ANY_SHAPE
from gemmbench.model.config import Config
from gemmbench.model.measurement import (
    Case,
    ConfigOutcome,
    Measurement,
    Outcome,
    Tile,
    untimed,
)
from gemmbench.support.progress import Progress, say
from gemmbench.worker import protocol
from gemmbench.worker.runner import Runner

_SPLITS = (1, 3)  # of K: none, and a count that leaves the parts unequal
_Candidates = Callable[[str, str], list[Tile]]  # by kernel and class of shape


def judge_configs(
    runner: Runner, cases: Sequence[Case], candidates: _Candidates = registry.candidates
) -> dict[str, list[ConfigOutcome]]:
    """By kernel. Each configuration gets the probes, and each of the kernel's cases."""
    by_kernel: dict[str, list[Case]] = {}
    for case in cases:
        if not case.why_not(runner.options.device):
            by_kernel.setdefault(case.spec.name, []).append(case)
    if runner.options.kernels_file:
        return {name: _users_configs(runner, own) for name, own in by_kernel.items()}
    found: dict[str, list[ConfigOutcome]] = {name: [] for name in by_kernel}
    groups = [group for own in by_kernel.values() for group in _by_tile(own, candidates).items()]
    for (label, own), outcomes in zip(groups, _tiles_outcomes(runner, groups), strict=True):
        outcome = _summed_up(label, outcomes)
        # `tune` passes over a candidate that does not build, so such a one can never run.
        unbuilt = replace(outcome, status="skipped", fault="")
        found[own[0].spec.name].append(unbuilt if outcome.fault == "build" else outcome)
    return found


def with_configs(m: Measurement, configs: Sequence[ConfigOutcome]) -> Measurement:
    """A kernel fails if any of its configurations does."""
    failed = [config for config in configs if config.wrong]
    undecided = [config for config in configs if config.undecided]
    if m.status == "skipped" or m.expected_wrong or not (failed or (undecided and not m.wrong)):
        return m
    if not failed:
        reason = f"With {undecided[0].config}: {undecided[0].reason}"
        return untimed(replace(replace(m, **undecided[0].outcome), reason=reason))
    reason = (
        f"It is wrong in {len(failed)} of its {len(configs)} configurations: "
        f"{'; '.join(config.config for config in failed)}. With the first: {failed[0].reason}"
    )
    return replace(replace(m, **failed[0].outcome), reason=reason, warnings=m.warnings)


def _users_configs(runner: Runner, cases: list[Case]) -> list[ConfigOutcome]:
    shapes = tuple(dict.fromkeys(case.problem.shape for case in cases))
    found = runner.ask(cases[0], protocol.ListConfigs(shapes))
    if found.status != "pass":
        return [ConfigOutcome(**found.outcome, config="its first configuration")]
    return [_judged(runner, cases, config) for config in found.configs]


def _by_tile(cases: list[Case], candidates: _Candidates) -> dict[str, list[Case]]:
    """Each candidate, with the cases that it is a candidate for."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        name, (m, n, _) = case.spec.name, case.problem.shape
        tried = candidates(name, tiles.shape_class(m, n))
        for tile in candidates(name, ANY_SHAPE):
            splits = sorted({tile.get("splits", 1), *_SPLITS})
            tried += [tile | {"splits": s} for s in splits] if tile.get("split_k") else [tile]
        for tile in tried:
            label = ", ".join(f"{key}={value}" for key, value in tile.items())
            groups.setdefault(label, []).append(case._replace(tile=tile))
    return groups


def _tiles_outcomes(runner: Runner, groups: list[tuple[str, list[Case]]]) -> list[list[Outcome]]:
    """Of each tile: on the probes, and then on its cases until one is wrong."""
    runner.compile([case for _, cases in groups for case in cases])
    outcomes = [[probed] for probed in runner.probe_each([cases for _, cases in groups])]
    jobs = [(case, own) for (_, cases), own in zip(groups, outcomes, strict=True) for case in cases]
    with Progress("Judging each tile", len(jobs)) as progress:
        for case, own in runner.in_order(jobs, lambda job: job[0]):
            if not own[-1].wrong:
                own.append(runner.judge(case, {}))
            progress.step(case.name)
    return outcomes


def _judged(runner: Runner, cases: list[Case], config: Config) -> ConfigOutcome:
    name = cases[0].spec.name
    say(f"Judging {name} with {config.label}")
    outcomes = [runner.probe_cases(cases, recall=False, config=config).get(name, Outcome())]
    for case in cases:
        if not outcomes[-1].wrong:
            outcomes.append(runner.judge(case, {}, config))
    return _summed_up(config.label, outcomes)


def _summed_up(label: str, outcomes: list[Outcome]) -> ConfigOutcome:
    """The probes' outcome comes first."""
    ran = [outcome for outcome in outcomes[1:] if outcome.status == "pass"]
    telling = (outcome for outcome in outcomes if outcome.wrong)
    undecided = (outcome for outcome in outcomes if outcome.undecided)
    outcome = next(telling, None) or next(undecided, outcomes[0] if ran else outcomes[-1])
    return ConfigOutcome(**outcome.outcome, config=label)
