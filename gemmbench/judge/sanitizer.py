"""The compute-sanitizer command that finds the line behind a stray access or a race."""

import re
import shlex
from collections.abc import Sequence

from gemmbench.model.measurement import Outcome

_TOOLS = {
    "out-of-bounds": "memcheck",
    "overwrite": "memcheck",
    "race": "racecheck",
    "unsteady": "racecheck",
    "unwritten": "initcheck",
}
_BAD_ACCESS = re.compile("illegal (memory access|address)|misaligned address|launch failure")


def with_sanitizer(outcome: Outcome, command: Sequence[str]) -> str:
    """The outcome's reason, with how to run `command` under the tool for its fault, if any."""
    tool = "memcheck" if _BAD_ACCESS.search(outcome.reason) else _TOOLS.get(outcome.fault)
    if not (outcome.wrong and tool):
        return outcome.reason
    # With torch's caching allocator, a stray access lands inside a block that looks legal.
    sanitizer = "PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --target-processes all"
    # So would one that lands in the next allocation, unless there is padding between them.
    options = f"--tool {tool}" + " --padding 4096" * (tool == "memcheck")
    return f"{outcome.reason}\nTo find the line: {sanitizer} {options} {shlex.join(command)}"
