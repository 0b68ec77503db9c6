"""Variables that lead to the installed torch's and Triton's parts, and must not reach another's.

NVIDIA's container images set them. They do no harm to the installed stack, which keeps them.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

# Triton has two assemblers, and which GPUs get the second changes from release to release.
ASSEMBLERS = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
# Each takes the place of a part that Triton's wheels bring, and with which they make their code.
TRITON_PARTS = (*ASSEMBLERS, "TRITON_LIBDEVICE_PATH")


def has_an_assembler(import_path: Iterable[str]) -> bool:
    """Of the first Triton on the path. One that was built with those variables set has none."""
    triton = _first("triton", import_path)
    return bool(triton and (triton / "backends/nvidia/bin/ptxas").exists())


def library_path(inherited: str, import_path: Sequence[str]) -> str:
    """LD_LIBRARY_PATH for the first torch on the path. The loader tries it before torch's folders.

    Its other folders stay, since the driver may be there, behind the CUDA libraries of the wheels.
    """
    torch = _first("torch", import_path)
    own = [torch / "lib", *sorted(torch.parent.glob("nvidia/*/lib"))] if torch else []
    kept = (folder for folder in inherited.split(os.pathsep) if not Path(folder).match("torch/lib"))
    return os.pathsep.join([*map(str, own), *kept])


def _first(package: str, import_path: Iterable[str]) -> Path | None:
    folders = (Path(entry, package) for entry in import_path)
    return next((folder for folder in folders if (folder / "__init__.py").exists()), None)
