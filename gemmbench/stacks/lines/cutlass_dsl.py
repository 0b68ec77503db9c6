"""CuTe DSL's releases. Its module is `cutlass`, as is the Python interface of CUTLASS 3.x."""

import importlib.machinery
import sys
from pathlib import Path

from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.distributions import distribution
from gemmbench.stacks.lines.line import CallTrace
from gemmbench.stacks.lines.package import PackageLine


class _CutlassDsl(PackageLine):
    @property
    def affects(self) -> tuple[str, ...]:
        return (self.name,)  # and not its module, which names the line of headers

    def activate(self, *, under_test: bool) -> None:
        """Keeps the name `cutlass` from an overlay of CUTLASS 3.x."""
        first = importlib.machinery.PathFinder.find_spec("cutlass")
        folder = Path((first and first.origin) or "").parent
        ours_to_choose = under_test or folder.is_relative_to(cache_dir() / "overlays")
        if ours_to_choose and not (folder / "cute").is_dir() and (home := self._home()):
            sys.path.insert(0, str(home))

    def touched_by(self, call: CallTrace) -> bool:
        return "cutlass.cute" in sys.modules and super().touched_by(call)

    def _home(self) -> Path | None:
        """The folder that its .pth file adds to the path, whose name changes between releases."""
        package = distribution(self.package)
        folder = Path(str(package.locate_file("nvidia_cutlass_dsl"))) if package else None
        cute = next(folder.glob("*/cutlass/cute"), None) if folder else None
        return cute.parents[1] if cute else None


LINE = _CutlassDsl(
    name="cutlass-dsl",
    place=5,
    package="nvidia-cutlass-dsl",
    repository="NVIDIA/cutlass",
    oldest="4.2.0",
    module="cutlass",
)
