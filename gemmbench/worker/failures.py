"""Whose fault an exception is, and what it makes of a case."""

import re
import traceback

import torch

from gemmbench.model.faults import Fault, KernelRaised, Undecided
from gemmbench.model.measurement import Outcome
from gemmbench.stacks.builds import BuildError
from gemmbench.stacks.cache import cache_dir
from gemmbench.support import disks, phases
from gemmbench.support.errors import Unsupported

_MESSAGE_CHARACTERS = 500
_LIMIT_ADVICE = " (If that is a limit, declare it: align=, contiguous=, shapes=.)"


def outcome_of(error: BaseException, *, probing: bool, device_is_lost: bool) -> Outcome:
    """`device_is_lost` after an illegal access, which CUDA reports in whatever call is next."""
    from_kernel = isinstance(error, KernelRaised)
    cause = (error.__cause__ if from_kernel else error) or error
    log, last = "".join(traceback.format_exception(cause)), phases.current()
    if isinstance(cause, Unsupported):
        return Outcome("skipped", str(cause))
    if not isinstance(cause, Fault) and disks.is_full(f"{cause} {getattr(cause, 'log', '')}"):
        folders = [cache_dir(), disks.temporary_folder()]
        where = getattr(cause, "filename", None) or disks.fullest(folders)
        return Outcome("skipped", f"there is no room left in {where}", "memory", log)
    if isinstance(cause, BuildError):
        return Outcome("crashed", str(cause), "build", log=cause.log)
    if isinstance(cause, Undecided) and not device_is_lost:
        return Outcome("skipped", str(cause), cause.cause, log if cause.__cause__ else "")
    if _is_out_of_memory(cause):
        who = "it" if from_kernel else "judging it"
        return Outcome("skipped", f"{who} ran out of memory {last.note}".strip(), "memory", log)
    if isinstance(cause, Fault):
        outcome = Outcome("fail", str(cause), cause.kind)
    elif from_kernel or device_is_lost:
        outcome = Outcome("crashed", f"It raised {_account(cause, last.note)}", log=log)
        outcome.fault = "build" if _could_not_build(cause) else ""
        if probing and isinstance(cause, AssertionError | ValueError):
            outcome.reason += _LIMIT_ADVICE
    else:
        reason = (
            f"This is gemmbench's own error, and not the kernel's: {_account(cause, last.note)}"
        )
        return Outcome("skipped", reason, "judge", log)
    outcome.failed_shape, outcome.failed_layouts = last.shape, last.layouts
    return outcome


def _is_out_of_memory(error: BaseException) -> bool:
    on_host = isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
    return on_host or isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)


def _could_not_build(error: BaseException) -> bool:
    """As against running and going wrong. A search steps round such a point."""
    compiler = re.search("Compil|PTXAS|CalledProcess|OutOfResources", type(error).__name__)
    extension = "Error building extension" in str(error)
    return isinstance(error, ImportError | SyntaxError) or bool(compiler) or extension


def _account(error: BaseException, note: str) -> str:
    kind, lines = type(error).__name__, str(error).strip().splitlines() or ["no message"]
    # Triton's compiler shows the source first, and the cause last.
    message = lines[-1 if kind == "CompilationError" else 0][:_MESSAGE_CHARACTERS]
    return f"{kind} {note}".strip() + f": {message}"
