"""What a line says of itself. Each is a file here that defines LINE.

The defaults suit a package on the index that kernels import. Workers load every line, so a line's
file imports only the standard library and gemmbench.
"""

import functools
import mmap
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

from gemmbench.model.point import Point
from gemmbench.stacks.versions import installed_version
from gemmbench.support.errors import UsageError


class Found(NamedTuple):
    """A library as a worker finds it."""

    version: str
    origin: str | None = None  # the file or folder that it was loaded from, if it was


@dataclass
class CallTrace:
    """What was seen of one call of a kernel."""

    files: set[str] = field(default_factory=set)  # of the Python code that ran
    builtins: set[str] = field(default_factory=set)  # the C functions that it called, by name
    # Python reports no call of a ufunc or of a Cython or Fortran function. These are the ids of
    # the compiled functions that the code which ran refers to.
    compiled: set[int] = field(default_factory=set)
    kinds: set[str] = field(default_factory=set)  # the modules that define those objects' types
    operators: set[str] = field(default_factory=set)  # of torch.ops, but for torch's own
    jitted: set[str] = field(default_factory=set)  # the Triton kernels that it launched, by name
    cubins: set[bytes] = field(default_factory=set)  # and their code
    binaries: set[Path] = field(default_factory=set)  # every one that the process has loaded
    launches: list[str] = field(default_factory=list)  # GPU kernels, by name

    def ran(self, package: str) -> bool:
        """Whether Python code ran in a package as imported: a user's folder may share its name."""
        file = getattr(sys.modules.get(package), "__file__", None)
        home = file and file.removesuffix("__init__.py")
        return bool(home and any(ran.startswith(home) for ran in self.files))

    def reached_extension_of(self, package: str) -> bool:
        members = (
            getattr(module, "__dict__", {})
            for name, module in list(sys.modules.items())
            if f"{name}.".startswith(f"{package}.")
        )
        return any(
            not self.compiled.isdisjoint(map(id, found.values()))
            for found in members
            if str(found.get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
        )


def holds_any(binary: Path, names: Iterable[str]) -> bool:
    """Whether a library defines one of these kernels or operators."""
    return any(_holds(binary, name) for name in names)


@functools.cache  # asked of every loaded binary, for every case
def _holds(binary: Path, name: str) -> bool:
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(name.encode()) >= 0


@dataclass(frozen=True, kw_only=True)
class Line:
    name: str
    place: int = 100  # in listings, lowest first

    # Its releases.
    package: str  # on the package index
    cuda12_package: str | None = None  # NVIDIA's 12.x releases are under a name of their own
    repository: str = ""  # on GitHub, with each release tagged as v1.2.3
    # If its tags are releases too, the variable that names another place to fetch them from.
    tags_variable: str | None = None
    oldest: str = "0"  # earlier releases are not listed
    clone_marker: str | None = None  # a file that only a clone of its repository has

    # How a release is put in place. It is installed in an overlay, which leads the import path.
    module: str | None  # what kernels import, if it is imported at all
    own_environment: bool = False  # too large, and too bound to its dependencies, for an overlay
    large: bool = False  # a release is fetched only when it is asked for by name
    brings_its_needs: bool = False  # the overlay gets whichever of its requirements are not met
    used_as_installed: bool = True  # false if kernels pass by a copy that pip installed
    variable: str | None = None  # for what is not imported: this is set to what `locate` finds
    header_folders: tuple[str, ...] = ()  # if they are all that a clone needs, with no build

    # What a release changes.
    also_affects: tuple[str, ...] = ()  # other lines, whose libraries it brings with it
    lies_under: tuple[str, ...] = ()  # other lines, whose kernels run on it
    skips_unused_cases: bool = False  # history holds only the cases that were seen to use it
    device: str | None = None  # where its kernels run, if only on one
    under_every_kernel: bool = False
    rules_out_torch_control: bool = False  # it changes torch.mm, so another control is timed
    # The devices on which other lines' curves end when its installed version changes. Adding one
    # ends the curves stored there by everyone who has it installed.
    in_curves_on: tuple[str, ...] = ()

    @property
    def upstream(self) -> str:
        return f"https://github.com/{self.repository}"

    @property
    def packages(self) -> tuple[str, ...]:
        return (self.package, *filter(None, [self.cuda12_package]))

    def requirement(self, point: Point) -> str:
        """What pip is asked for."""
        package = self.cuda12_package if point.version[0] == 12 else None
        return f"{package or self.package}=={point.release}"

    @property
    def affects(self) -> tuple[str, ...]:
        """The libraries whose kernels a release can change."""
        return (self.name, *self.also_affects, *self.lies_under)

    def curve_part(self) -> str | None:
        """Its installed version, as other lines' curves hold it."""
        if self.variable:
            return self.version_at(root) if (root := self.locate_installed()) else None
        return installed_version(self.package)

    def why_not_worth_fetching(self, point: Point) -> str | None:
        return None

    def variables(self, home: Path) -> dict[str, str]:
        """For the workers of a stack that has this library in that overlay or folder."""
        return {}

    def activate(self, *, under_test: bool) -> None:
        """Called in each worker, before it imports torch."""

    def locate(self, folder: Path) -> Path | None:
        """What `variable` should name, in an overlay or a tree of sources."""
        return None

    def locate_installed(self) -> Path | None:
        """The same, as this process has it: by `variable` if that is set, or else as installed."""
        return None

    def version_at(self, located: Path) -> str:
        return "unknown"

    def digest(self, located: Path) -> str:
        """Tells apart two copies of one version, if their content can."""
        return ""

    def sources_in(self, folder: Path) -> Path:
        """The top of the sources in a folder that a user named. Raises UsageError."""
        for home in (folder, folder / "python", folder / "src", folder.parent):
            if (home / f"{self.module}/__init__.py").is_file():
                return home
        raise UsageError(f"{folder} holds no {self.module}/__init__.py.")

    def found(self, device: str, *, under_test: bool) -> Found | None:
        """Asked in a worker. The parent checks that the origin lies in the stack's own folder."""
        imported = sys.modules.get(self.module or "") if under_test else None
        if self.variable:
            root = self.locate_installed()
            return Found(self.version_at(root), str(root)) if root else None
        version = getattr(imported, "__version__", None) or installed_version(self.package)
        if imported:
            return Found(str(version or "unknown"), imported.__file__)
        return Found(version) if version and self.device in (None, device) else None

    def touched_by(self, call: CallTrace) -> bool:
        """Asked in a worker. A call that never reaches the library cannot test it."""
        if self.under_every_kernel:
            return True
        return bool(
            self.module and (call.ran(self.module) or call.reached_extension_of(self.module))
        )

    def warning(self, side: str, versions: Mapping[str, str], triton_pin: str | None) -> str:
        """About one side of a comparison, from its versions and what its torch asks of Triton."""
        return ""
