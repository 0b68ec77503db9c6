"""A point in a library's history."""

import hashlib
from dataclasses import dataclass, field

_SHORT_HASH = 10


@dataclass(frozen=True, order=True)
class Point:
    """A release, or a commit. A line of commits has a name that ends in @, such as cutlass@."""

    line: str
    version: tuple[int, ...]  # of a commit: how many first parents lead to it
    commit: str = ""
    subject: str = field(default="", compare=False)
    url: str = field(default="", compare=False)  # of the commit's web page
    post: int = -1  # the N of a post-release, 1.2.0.postN

    def __repr__(self) -> str:
        """Stored keys are hashed from this, so a point that is no post-release keeps its text."""
        post = f", post={self.post}" if self.post >= 0 else ""
        return f"Point(line={self.line!r}, version={self.version}, commit={self.commit!r}{post})"

    def __str__(self) -> str:
        return f"{self.line}{'' if self.commit else '-'}{self.release}"

    @property
    def release(self) -> str:
        """The name within its line."""
        post = f".post{self.post}" if self.post >= 0 else ""
        return self.commit[:_SHORT_HASH] or ".".join(map(str, self.version)) + post

    @property
    def full_name(self) -> str:
        """A commit's whole hash, or a release's name."""
        return self.commit or str(self)

    @property
    def hash(self) -> str:
        """A release's is from its name alone, so that a new one never moves a stored result."""
        return self.commit or hashlib.sha1(str(self).encode()).hexdigest()
