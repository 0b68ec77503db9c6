"""Which cases are tracked."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from gemmbench.model.product import Workload
from gemmbench.support.errors import UsageError
from gemmbench.workloads.reading import names_a_model, read_workload
from gemmbench.workloads.shape_files import ShapeList
from gemmbench.workloads.sources import DEFAULT_TOKENS, suggest_file

_Shapes = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None


class Suite:
    """The built-in kernels, or a file's, on shapes for each device or on a workload.

    In a module of asv's benchmark folder: `globals().update(Suite().benchmarks())`. Shapes are
    whatever --shapes takes, and a workload whatever --workload takes. Relative paths start from
    the folder that holds asv.conf.json.
    """

    def __init__(
        self,
        kernels: str | os.PathLike[str] | None = None,
        *,
        gpu_shapes: _Shapes = None,
        cpu_shapes: _Shapes = None,
        tokens: int | Sequence[int] = (),
        tensor_parallel: int = 1,
        workload: _Shapes = None,
        train: bool = False,
    ) -> None:
        folder = _suite_folder(sys._getframe(1).f_globals.get("__file__"))
        self._kernels_file = (folder / kernels).resolve() if kernels else None
        if self._kernels_file and not self._kernels_file.is_file():
            raise UsageError(
                f"The suite's kernels file, {self._kernels_file}, is not there."
                + suggest_file(self._kernels_file)
            )
        counts = list(tokens) if isinstance(tokens, Iterable) else [tokens]
        if not all(type(number) is int and number > 0 for number in (*counts, tensor_parallel)):
            raise UsageError("A Suite's tokens and tensor_parallel must be positive whole numbers.")
        self._problems = {
            device: ShapeList(counts or DEFAULT_TOKENS[device], tensor_parallel, folder)
            .read(_texts(shapes))
            .problems
            for device, shapes in {"cuda": gpu_shapes, "cpu": cpu_shapes}.items()
            if shapes
        }
        if train and not workload:
            raise UsageError("A Suite's train is for a model, given as its workload.")
        if workload and tensor_parallel != 1 and not self._problems:
            raise UsageError("A Suite's tensor_parallel is for a model among its shapes.")
        self._workloads = _read(_texts(workload), counts, train, folder) if workload else {}

    def benchmarks(self) -> dict[str, type]:
        """One asv benchmark class for each kernel, the same on every machine."""
        # Here, since a kernels file that imports Suite must load with only torch and numpy.
        from gemmbench.asv_plugin.benchmarks import benchmark_classes
        from gemmbench.asv_plugin.handover import Handover
        from gemmbench.workflows.suites import declare
        from gemmbench.workflows.workload_cases import GivenWorkload

        handed = Handover.read()
        workloads = {device: GivenWorkload(read) for device, read in self._workloads.items()}
        suite = declare(self._kernels_file, self._problems, workloads, handed.specs_of)
        return benchmark_classes(suite, handed.measurements)


def _read(items: list[str], tokens: list[int], train: bool, folder: Path) -> dict[str, Workload]:
    """For each device. Only a model's products differ between them, and a trace is slow to read."""
    if not names_a_model(items, folder):
        return dict.fromkeys(DEFAULT_TOKENS, read_workload(items, train=train, folder=folder))
    return {
        device: read_workload(items, device=device, tokens=tokens, train=train, folder=folder)
        for device in DEFAULT_TOKENS
    }


def _suite_folder(module: str | None) -> Path:
    """Not the working folder, since asv imports benchmarks from a temporary one."""
    above = Path(module).resolve().parents if module else ()
    return next((folder for folder in above if any(folder.glob("asv.conf.json*"))), Path())


def _texts(shapes: _Shapes) -> list[str]:
    one = isinstance(shapes, str) or not isinstance(shapes, Iterable)
    return list(map(str, [shapes] if one else shapes))  # type: ignore[arg-type]
