"""A stack: the installed software, with some points put in front of it."""

import importlib.util
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gemmbench.model.history import curve_id
from gemmbench.model.point import Point
from gemmbench.stacks import inherited, lines, needs
from gemmbench.stacks.builds import nvcc_version
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.distributions import versions_in
from gemmbench.stacks.lines import Line
from gemmbench.stacks.machine import cpu_name, find_gpu
from gemmbench.stacks.versions import installed_version as installed_version
from gemmbench.stacks.versions import is_older, release_point
from gemmbench.support.errors import BrokenStack, UsageError
from gemmbench.support.secrets import without_credentials

PRECISION_VARIABLES = {
    "NVIDIA_TF32_OVERRIDE": "0 turns TF32 off in cuBLAS and cuDNN, whatever torch asks for",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1 makes torch start with TF32 on for float32 matmuls",
    "TRITON_F32_DEFAULT": "it sets the precision of every tl.dot that has no input_precision",
    "TRITON_DEFAULT_FP_FUSION": "it sets whether Triton fuses a multiply and an add, to round once",
    "TRITON_FORCE_DISABLE_FP_FUSION": "1 stops that fusion, even where a kernel asks for it",
    "TRITON_INTERPRET": "Triton's interpreter ignores input_precision",
    "CUBLAS_EMULATE_SINGLE_PRECISION": "1 lets cuBLAS build float32 from bfloat16 products",
    "ONEDNN_DEFAULT_FPMATH_MODE": "it lets oneDNN narrow float32 on a CPU",
    "DNNL_DEFAULT_FPMATH_MODE": "it lets oneDNN narrow float32 on a CPU",
    "MKL_BLAS_COMPUTE_MODE": "it lets MKL narrow float32",
}
SECRET = re.compile("TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY$")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SPEED_VARIABLES = {
    "cpu": (
        *(*_THREAD_VARIABLES, "OPENBLAS_CORETYPE", "ATEN_CPU_CAPABILITY"),
        *("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS"),
    ),
    "cuda": (
        *("CUBLAS_WORKSPACE_CONFIG", "TORCH_BLAS_PREFER_CUBLASLT", "CUDA_LAUNCH_BLOCKING"),
        *("PTXAS_OPTIONS", "DISABLE_PTXAS_OPT", "TRITON_OVERRIDE_ARCH", "TRITON_KERNEL_OVERRIDE"),
    ),
}


def installed_point(name: str) -> Point | None:
    line = lines.get(name)
    if line.variable and os.environ.get(line.variable):
        return None  # what the variable names hides the installed wheel
    packages = line.packages if line.used_as_installed else ()
    points = (release_point(name, installed_version(package) or "") for package in packages)
    return next((p for p in points if p and not line.why_not_worth_fetching(p)), None)


def why_torch_will_not_do() -> str | None:
    """Installing gemmbench never upgrades torch, so this is where an old one is refused."""
    version, oldest = installed_version("torch"), lines.get("torch").oldest
    if version is None:
        return None if importlib.util.find_spec("torch") else "torch is missing: pip install torch"
    return (
        f"torch is {version}, and must be {oldest} or later" if is_older(version, oldest) else None
    )


def choose_device(asked: str | None, line: str | None = None) -> str:
    if asked not in (None, "cpu", "cuda"):
        raise UsageError(f"The device is cpu or cuda, not {asked!r}.")
    if chosen := asked or ((found := lines.find(line)) and found.device):
        return chosen
    return "cuda" if find_gpu() and "+cpu" not in (installed_version("torch") or "") else "cpu"


def variables_set(device: str) -> dict[str, str]:
    names = (*PRECISION_VARIABLES, *_SPEED_VARIABLES[device])
    return {name: os.environ[name] for name in names if name in os.environ}


def curve_of(line: str | None, device: str) -> dict[str, str]:
    """What must stay the same along one curve: the stack, less what the line itself varies."""
    gpu = find_gpu() if device == "cuda" else None
    held = (other for other in lines.every() if ("cuda" if gpu else "cpu") in other.in_curves_on)
    parts = {other.name: other.curve_part() for other in held}
    if gpu:
        parts |= {"nvcc": nvcc_version(), "driver": gpu.driver.split(".")[0]}
    varied = (line, *lines.get(line).also_affects) if line else ()
    kept = {name: value for name, value in parts.items() if value and name not in varied}
    return {"python": "{}.{}".format(*sys.version_info), **kept, **variables_set(device)}


def _without_secrets(variables: dict[str, str]) -> dict[str, str]:
    """Reports are pasted into pull requests."""
    return {
        name: "hidden" if SECRET.search(name) else without_credentials(value)
        for name, value in variables.items()
    }


class Tree(NamedTuple):
    """A folder of sources: a commit's, a work tree, or one that the user named."""

    folder: Path
    paths: tuple[Path, ...]
    library: str | None = None
    work_tree: Path | None = None  # which this folder stands in for
    name: str = ""

    @property
    def title(self) -> str:
        return self.name or str(self.folder)

    def locate(self, line: Line) -> Path | None:
        """A library that is not imported: the tree itself, a submodule or a vendored copy."""
        return line.locate(self.folder) if self.library in (None, line.name) else None


@dataclass(frozen=True)
class Stack:
    points: tuple[Point, ...] = ()
    overlays: dict[str, Path] = field(default_factory=dict)
    own_environment: Path | None = None
    trees: tuple[Tree, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    other_python: Path | None = None

    @property
    def python(self) -> str:
        own = self.own_environment and self.own_environment / "bin/python"
        return str(self.other_python or own or sys.executable)

    @property
    def paths(self) -> list[str]:
        """What goes first on the worker's import path."""
        folders = [*(path for tree in self.trees for path in tree.paths), *self.overlays.values()]
        return list(map(str, folders))

    def locate(self, line: Line) -> Path | None:
        """Where this stack has a library that is not imported, such as headers."""
        if overlay := self.overlays.get(line.name):
            return line.locate(overlay)
        if root := next(filter(None, (tree.locate(line) for tree in self.trees)), None):
            return root
        if line.variable and (chosen := self.variables.get(line.variable)):
            return line.locate(Path(chosen))
        return None if self.other_python else line.locate_installed()

    @property
    def cutlass(self) -> Path | None:
        """The headers that nvcc builds against."""
        return self.locate(lines.get("cutlass"))

    @property
    def libraries(self) -> set[str]:
        """Those that are not simply the installed ones."""
        releases = {point.line for point in self.points if not point.commit}
        folders = {tree.library for tree in self.trees if tree.library}
        return releases | folders | (self.overlays.keys() & set(lines.names()))

    @property
    def brought(self) -> dict[str, str]:
        """The versions of the other packages that its releases needed."""
        needy = [lines.get(n) for n in self.libraries if lines.get(n).brings_its_needs]
        found = versions_in(*(self.overlays[it.name] for it in needy if it.name in self.overlays))
        own = {package for line in needy for package in line.packages}
        return {name: version for name, version in found.items() if name not in own}

    @property
    def torch_varies(self) -> bool:
        """Whether torch.mm is under test, and so cannot be the control."""
        return any(lines.get(name).rules_out_torch_control for name in self.libraries)

    @property
    def modules_to_load(self) -> list[str]:
        return self.watched

    @property
    def watched(self) -> list[str]:
        """The lines and packages whose origin and use a worker reports."""
        return sorted({*self.libraries, *self.brought})

    @property
    def _homes(self) -> dict[str, Path]:
        """The folder that each library under test must be loaded from, if it has one."""
        homes = dict(self.overlays)
        if self.own_environment:
            apart = (name for name in self.libraries if lines.get(name).own_environment)
            homes |= dict.fromkeys(apart, self.own_environment)
        homes |= {tree.library: tree.folder for tree in self.trees if tree.library}
        return {name: home for name, home in homes.items() if name in self.libraries}

    @property
    def _is_apart(self) -> bool:
        return self.python != sys.executable

    @property
    def import_path(self) -> list[str]:
        """The whole of a worker's, without starting one."""
        return [*self.paths, *needs.import_path(Path(self.python) if self._is_apart else None)]

    def _inherited(self) -> dict[str, str]:
        """This process's variables, less those that would put the host's parts in this stack."""
        variables, hidden, apart = dict(os.environ), list[str](), self._is_apart
        varied = {
            *self.libraries,
            *(n for it in self.libraries for n in lines.get(it).also_affects),
        }
        if apart:
            hidden += ["PYTHONPATH", "PYTHONHOME"]
        if (apart or "triton" in varied) and variables.keys() & inherited.TRITON_PARTS:
            fetched = self.own_environment or "triton" in self.overlays
            if fetched or inherited.has_an_assembler(self.import_path):
                hidden += inherited.TRITON_PARTS
        if "ptxas" in varied:
            hidden += inherited.ASSEMBLERS
        if (apart or "torch" in self._homes) and (folders := variables.get("LD_LIBRARY_PATH")):
            variables["LD_LIBRARY_PATH"] = inherited.library_path(folders, self.import_path)
        return {name: value for name, value in variables.items() if name not in hidden}

    def environment(self, device: str) -> dict[str, str]:
        variables = self._inherited() | self.variables
        # A tree's own json.py or random.py must not break Python's start-up, so trees come later.
        paths = [*map(str, self.overlays.values()), variables.get("PYTHONPATH", "")]
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        if self.trees:
            variables["PYTHONDONTWRITEBYTECODE"] = "1"  # one of them may be the user's work tree
        if tree := next((tree for tree in self.trees if tree.folder != tree.work_tree), None):
            variables["GEMMBENCH_BUILT"] = str(tree.folder)
        # torch's extension cache does not notice that the headers changed, so all of these name it.
        identity = {"points": repr(self.points), "paths": repr(self.paths), "python": self.python}
        identity["torch"] = str(installed_version("torch"))
        for line in lines.every():
            if line.variable and (root := self.locate(line)):
                variables[line.variable] = str(root)
                identity[line.name] = f"{root} {line.version_at(root)}"
        for name, home in self._homes.items():
            variables |= lines.get(name).variables(home)
        variables["TORCH_EXTENSIONS_DIR"] = str(cache_dir("extensions", curve_id(identity)))
        variables["GEMMBENCH_CACHE"] = str(cache_dir())
        variables.setdefault("PYTHONHASHSEED", "0")  # so that what follows a set's order repeats
        variables.setdefault("TRITON_CACHE_DIR", str(cache_dir("triton")))
        # One thread: two libraries' spinning pools would otherwise fight over the cores.
        if device == "cpu" and not any(name in variables for name in _THREAD_VARIABLES):
            variables |= dict.fromkeys(_THREAD_VARIABLES, "1")
        return variables

    def check_origins(self, origins: dict[str, str]) -> None:
        """Raises BrokenStack unless each library under test was loaded from its own folder."""
        for line, home in self._homes.items():
            origin = origins.get(line)
            if not (origin and Path(origin).resolve().is_relative_to(home.resolve())):
                raise BrokenStack(
                    f"{line} was loaded from {origin or 'nowhere'}, not from {home}. "
                    "Delete that folder if it is damaged, or look for a hook that imports it first."
                )

    def record(self, device: str, versions: dict[str, str]) -> dict[str, Any]:
        record: dict[str, Any] = {"cpu": cpu_name(), **dict(sorted(versions.items()))}
        if device == "cuda" and (gpu := find_gpu()):
            record = {"gpu": gpu.name, "driver": gpu.driver, "nvcc": nvcc_version(), **record}
        parts = {k: v for k, v in self._inherited().items() if k in inherited.TRITON_PARTS}
        variables = variables_set(device) | parts | _without_secrets(self.variables)
        return {**record, "variables": variables}
