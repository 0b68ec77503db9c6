"""What asv's main process hands to the processes in which it discovers and runs benchmarks."""

import os
import pickle
from pathlib import Path
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.spec import Spec
from gemmbench.worker.listing import list_specs

_VARIABLE = "GEMMBENCH_HANDOVER"


class Handover(NamedTuple):
    specs: dict[Path | None, list[Spec]]  # by kernels file
    measurements: list[Measurement]

    def write(self, path: Path) -> dict[str, str]:
        """Returns the variables by which a process finds it."""
        path.write_bytes(pickle.dumps(self))
        return {_VARIABLE: str(path)}

    @classmethod
    def read(cls) -> "Handover":
        """Empty in any other process."""
        path = os.environ.get(_VARIABLE)
        return pickle.loads(Path(path).read_bytes()) if path else cls({}, [])

    def specs_of(self, kernels_file: Path | None) -> list[Spec]:
        return self.specs[kernels_file] if kernels_file in self.specs else list_specs(kernels_file)
