"""What the judge raises."""


class Fault(Exception):
    """The kernel is wrong. The message says how, where, and what to try."""

    def __init__(self, kind: str, sentence: str) -> None:
        super().__init__(sentence)
        self.kind = kind  # one of those in docs/accuracy.md
        self.has_trial = False  # whether the trial that shows it is on record


class Undecided(Exception):
    """The kernel could not be judged, through no fault of its own. No verdict can pass."""

    def __init__(self, cause: str, sentence: str) -> None:
        super().__init__(sentence)
        self.cause = cause  # memory, reference or judge


class KernelRaised(Exception):
    """The kernel's own code raised this one's __cause__. Any other exception is gemmbench's."""
