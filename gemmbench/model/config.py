"""One of a kernel's configurations, for `check --all-configs`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Config:
    """Either one that the kernel declares, or one of an autotuner's."""

    label: str
    declared: int | None = None  # its place in `configs=`
    autotuner: str = ""
    index: int = 0  # its place in the autotuner's list
