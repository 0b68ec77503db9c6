"""The kernel under test: calling it, and holding it to the rules of calling."""

import contextlib
import copy
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gemmbench.formats.base.probes import Operands
from gemmbench.judge import compiled, results
from gemmbench.judge.allocations import GuardedAllocations
from gemmbench.judge.results import Kept
from gemmbench.judge.staging import (
    NAN_BYTE,
    OUTPUT_GUARD_BYTE,
    Placed,
    allocate,
    fill,
    place,
    same_bits,
    tensors_of,
)
from gemmbench.judge.trials import Shared, Trial, Trials
from gemmbench.kernels.kernel import Kernel
from gemmbench.model.faults import Fault, KernelRaised
from gemmbench.model.layout import Layout, Layouts, declared_layouts, layouts_text
from gemmbench.model.problem import Shape
from gemmbench.support import phases
from gemmbench.support.errors import Unsupported

# How long a wrong output is watched for a late write: if the kernel started a thread, and if not.
_SECONDS_FOR_A_THREAD, _SECONDS_TO_SETTLE = 1.0, 0.05
_TIMEOUTS_FOR_A_HUGE_CALL = 10


@dataclass
class _Seen:
    """What earlier calls showed. Copies that are made for other layouts share it."""

    threads: set[threading.Thread] = field(default_factory=lambda: set(threading.enumerate()))
    kept: Kept = field(default_factory=Kept)
    blamed: tuple[Trial, Layouts] | None = None  # the last trial found wrong
    in_place: list[str] = field(default_factory=list)  # the operands that are outputs too
    output_was_filled: bool = True  # before the last call, so that it held no leftovers
    calls: int = 0
    can_guard: bool = True
    declined_the_usual_shape: bool = False  # and so it is probed at the timed ones


class KernelUnderTest(Trials):
    def __init__(
        self, kernel: Kernel, device: str, seed: int = 0, shared: Shared | None = None
    ) -> None:
        super().__init__(kernel, device, seed, shared)
        self.layouts: Layouts = {}  # in place of the declared ones
        self.seen = _Seen()

    def in_layouts(self, layouts: Layouts) -> "KernelUnderTest":
        moved = copy.copy(self)
        moved.layouts = layouts
        return moved

    def stage(self, trial: Trial, guard: int | None = NAN_BYTE) -> Operands:
        if reason := self.spec.why_not(trial.shape, self.device):
            raise Unsupported(reason)
        return place(trial.operands, {**declared_layouts(self.spec), **self.layouts}, guard)

    def prepare(self, trial: Trial, placed: Operands) -> tuple[tuple[Any, ...], Placed | None]:
        """The kernel's arguments, and its `out` if it takes one."""
        with self.calling(trial):
            arguments = self.kernel.prepared(tensors_of(placed))
        if not self.kernel.takes_out(arguments):
            return arguments, None
        dtype, layout = self.operation.output.dtype, self.layouts.get("out", Layout())
        out = allocate(trial.expected.shape, dtype, self.device, layout, OUTPUT_GUARD_BYTE)
        if "out" in trial.operands:
            out.tensor.copy_(trial.operands["out"])
        else:
            fill(out.tensor, NAN_BYTE)
        return arguments, out

    @contextlib.contextmanager
    def calling(self, trial: Trial, calls: int = 1, doing: str = "") -> Iterator[None]:
        """Around the kernel's own code, so that what it raises is told from the judge's errors."""
        compiled.lift_limits()
        call = (str(trial.shape), layouts_text(self.layouts))
        # A crash or a hang gets no further diagnosis, and this is the likeliest cause.
        empty = ", where a group is empty" * (0 in trial.shape.groups)
        with phases.calling(f"{doing} {trial.note}{empty}".strip(), calls, call):
            try:
                yield
            except (Unsupported, Fault, KernelRaised):
                raise
            except (Exception, SystemExit) as error:
                raise KernelRaised from error

    def outputs(self, result: object, placed: Operands, trial: Trial) -> list[Tensor]:
        """What a call gave, as tensors of the right form."""
        if result is None and self.seen.in_place:
            result = [placed[name].tensor for name in self.seen.in_place]
        with self.calling(trial):
            result = self.kernel.finished(result, tensors_of(placed))
        return results.in_due_form(result, trial, self.operation.output.dtype, self.device)

    def run(self, trial: Trial, placed: Operands | None = None, poison: int = NAN_BYTE) -> Tensor:
        """One call. Raises Fault if the kernel breaks the rules of calling, whatever its values."""
        placed = self.stage(trial) if placed is None else placed
        try:
            return self._run(trial, placed, poison)
        except Fault as fault:
            self.blame(trial)
            fault.has_trial = True
            raise
        except KernelRaised as raised:
            # A guarded tensor cannot grow. Few kernels need that, and they go unguarded.
            if not (self.seen.can_guard and "not resizable" in str(raised.__cause__)):
                raise
        self.seen.can_guard = False
        return self.run(trial, placed, poison)

    def find_outputs(self, shape: Shape) -> None:
        """One guarded call, which shows whether a kernel with its own inputs writes in place."""
        if not self.operation.uses_format:
            self.run(self.plain_trial(shape))

    def run_unguarded(self, trial: Trial, placed: Operands) -> Tensor:
        """With no guards and no copies, as when there is no room for them."""
        arguments, out = self.prepare(trial, placed)
        with self.calling(trial, calls=_TIMEOUTS_FOR_A_HUGE_CALL):
            result = self.kernel.run(arguments, out and out.tensor)
            self.synchronise()
        return self.outputs(result, placed, trial)[0]

    def require_settled(self, trial: Trial) -> None:
        """Waits a moment, to see whether a thread is still writing the last output."""
        began, waited = time.monotonic(), False
        while not waited:
            seconds = _SECONDS_FOR_A_THREAD if self.started_a_thread else _SECONDS_TO_SETTLE
            waited = time.monotonic() - began > seconds
            time.sleep(_SECONDS_TO_SETTLE / 5)
            self.synchronise()
            if self.seen.kept.last_has_changed():
                raise results.unfinished(trial, in_thread=True)

    def blame(self, trial: Trial) -> None:
        self.seen.blamed = trial, self.layouts

    def synchronise(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def name_of(self, operand: str, operands: Operands) -> str:
        """As the user knows it."""
        names = [] if self.kernel.prepare else self.kernel.parameters
        index = list(operands).index(operand)
        if index < 2:
            return "AB"[index]
        return names[index] if index < len(names) and "*" not in names[: index + 1] else operand

    @property
    def adds_to_its_output(self) -> bool:
        """So that after several calls on the same tensors, it holds the sum of them all."""
        return bool(self.seen.in_place) or self.operation.epilogue.accumulate

    @property
    def started_a_thread(self) -> bool:
        return not self.seen.threads.issuperset(threading.enumerate())

    def _run(self, trial: Trial, placed: Operands, poison: int) -> Tensor:
        tensors = {name: item for name, item in placed.items() if isinstance(item, Placed)}
        before = {name: item.memory.clone() for name, item in tensors.items()}
        arguments, out = self.prepare(trial, placed)
        if out and poison != NAN_BYTE and "out" not in trial.operands:
            fill(out.tensor, poison)
        own = GuardedAllocations(poison, self.operation.output.dtype)
        self.synchronise()
        with self.calling(trial):
            with own if self._may_guard() else contextlib.nullcontext():
                result = self.kernel.run(arguments, out and out.tensor)
            in_thread = self.device == "cpu" or self.started_a_thread
            if result is None and self.operation.opaque and not self.seen.in_place:
                self.seen.in_place = _changed(tensors, before)
        live = self.outputs(result, placed, trial)
        with self.calling(trial):
            # Before any wait, as the caller's next operation would read it.
            at_return = [t.detach().clone(memory_format=torch.contiguous_format) for t in live]
            self.synchronise()
        if not all(map(same_bits, live, at_return)):
            raise results.unfinished(trial, in_thread=in_thread)
        if self.operation.opaque and result is not None:
            self.seen.in_place = [n for n, p in tensors.items() if _overlaps_any(p.tensor, live)]
        self._require_in_bounds(trial, tensors, before, out, own)
        self.seen.output_was_filled = bool(out or self.seen.in_place) or own.moved_any
        is_its_own = not (self.spec.reuses_output or self.seen.in_place)
        self.seen.kept.add(live[0], at_return[0], trial if is_its_own else None)
        results.require_further_outputs(trial, at_return)
        return at_return[0]

    def _may_guard(self) -> bool:
        """Not what torch.compile runs: it would compile again, and not as it is timed."""
        self.seen.calls += 1
        may_compile = compiled.is_loaded() and self.seen.calls == 1
        return self.seen.can_guard and not may_compile and not compiled.compilations()

    def _require_in_bounds(
        self,
        trial: Trial,
        tensors: dict[str, Placed],
        before: dict[str, Tensor],
        out: Placed | None,
        own: GuardedAllocations,
    ) -> None:
        if side := (out and results.spoilt_side(out)) or own.spoilt_side():
            raise results.stray_write(trial, side, own=not (out and results.spoilt_side(out)))
        for name in self.seen.in_place:
            tensor = tensors[name].tensor
            region = before[name].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
            region.view(tensor.dtype).copy_(tensor)
        for name in _changed(tensors, before):
            if name in self.seen.in_place:
                raise results.stray_write(trial, "beside", own=False)
            raise Fault(
                "overwrite",
                f"It overwrote its input {self.name_of(name, trial.operands)}, or memory beside "
                f"it, {trial.note}. Look for an in-place operation, or a store through the wrong "
                "pointer.",
            )


def _changed(tensors: dict[str, Placed], before: dict[str, Tensor]) -> list[str]:
    return [name for name, item in tensors.items() if not torch.equal(item.memory, before[name])]


def _overlaps_any(tensor: Tensor, others: Sequence[Tensor]) -> bool:
    return any(results.share_memory(tensor, other) for other in others)
