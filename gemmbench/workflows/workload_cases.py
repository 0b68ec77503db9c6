"""A workload's cases: each product replayed through torch, or given to a user's kernels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gemmbench.backends.replay.specs import can_take, problem_of, spec_of
from gemmbench.model.measurement import Case, letters_of
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.product import Flags, LeftOut, Product, Workload
from gemmbench.model.replay import Coverage, ReplaySpec
from gemmbench.model.spec import Spec

_NOT_TAKEN = "no kernel of yours takes it"


@dataclass(frozen=True)
class GivenWorkload:
    workload: Workload
    arguments: tuple[str, ...] = ()  # that name it on a command line. A suite's own needs none
    # Whether it runs on another device than it was recorded on, where torch has other kernels.
    may_move: bool = False

    def cases(
        self, device: str, chosen: Sequence[Problem], specs: Sequence[Spec] | None
    ) -> list[Case]:
        """`specs` are a user's kernels. With None, the products are replayed."""
        replays = self._replays(device, chosen, for_own_kernels=specs is not None)
        if specs is None:
            return replays
        return _merged([case for replay in replays for case in _takers(replay, specs, device)])

    def coverage(self, device: str, specs: Sequence[Spec] | None) -> Coverage:
        replays = self._replays(device, (), for_own_kernels=specs is not None)
        left_out, notes = list(self.workload.left_out), list(self.workload.notes)
        recorded = sorted({product.device for product in self.workload.products})
        if specs is not None:
            untaken: Counter[str] = Counter()
            for replay in replays:
                if not any(_takers(replay, specs, device)):
                    untaken[replay.spec.name] += replay.calls
            left_out[:0] = [LeftOut(name, _NOT_TAKEN, calls) for name, calls in untaken.items()]
        elif device not in recorded and self.workload.source != "model":
            where = f"The workload ran on {' and '.join(recorded)}"
            notes.append(
                f"{where}. On {device} it has torch's default flags, and other kernels."
                if self.may_move
                else f"{where}. To replay it on {device} anyway, pass --device {device}."
            )
        whole = replace(self.workload, left_out=tuple(left_out), notes=tuple(notes))
        return Coverage(len(replays), specs is None, whole)

    def _replays(
        self, device: str, chosen: Sequence[Problem], *, for_own_kernels: bool
    ) -> list[Case]:
        products: Sequence[Product] = self.workload.products
        ran_here = any(product.device == device for product in products)
        if not ran_here and (self.may_move or for_own_kernels or self.workload.source == "model"):
            products = [replace(product, device=device, flags=Flags()) for product in products]
        cases = []
        for product in products:
            spec = spec_of(product)
            if product.device != device:
                # Beside products that do run here, it may have the name and shape of one.
                name = f"{spec.name}-{product.device}" if ran_here else spec.name
                spec = replace(spec, name=name, unsupported=f"it ran on {product.device}")
            cases.append(Case(spec, problem_of(product), None, product.calls, self.arguments))
        cases = _merged(cases)
        return list(_at(chosen, cases)) if chosen else cases


def _at(problems: Sequence[Problem], replays: list[Case]) -> Iterator[Case]:
    """The products of each shape or, if there are none, each kind of call that could have it."""
    by_shape: dict[Shape, list[Case]] = {}
    kinds: dict[bool, dict[str, Case]] = {False: {}, True: {}}  # by whether they have a count
    for case in replays:
        by_shape.setdefault(case.problem.shape, []).append(case)
        kinds[bool(case.problem.shape.count)][case.spec.name] = case._replace(calls=0)
    for problem in problems:
        alike = by_shape.get(problem.shape) or kinds[bool(problem.shape.count)].values()
        yield from (case._replace(problem=problem) for case in alike)


def _takers(replay: Case, specs: Sequence[Spec], device: str) -> Iterator[Case]:
    """Each in the product's own layouts, which the problem names if they are not the kernel's."""
    assert isinstance(replay.spec, ReplaySpec)
    product, (a_layout, b_layout) = replay.spec.product, replay.layouts
    for spec in specs if product.device == device else ():
        # Packed weights have no layout, and each kernel packs its own.
        letters = letters_of(a_layout, spec.b_layout if "pack" in product.operator else b_layout)
        usual = letters == letters_of(spec.a_layout, spec.b_layout)
        problem = replay.problem._replace(layouts="" if usual else letters)
        case = Case(spec, problem, calls=replay.calls)
        if can_take(spec, replay.spec) and not case.why_not(device):
            yield case


def _merged(cases: list[Case]) -> list[Case]:
    """Products that differ only in what makes no other case are one, with their calls added."""
    calls: Counter[tuple[str, str, str]] = Counter()
    for case in cases:
        calls[case.key] += case.calls
    return list({case.key: case._replace(calls=calls[case.key]) for case in cases}.values())
