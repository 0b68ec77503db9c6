"""What a kernel takes and claims. Plain data, so that it crosses between processes."""

from dataclasses import dataclass, fields
from typing import Any

from gemmbench.model.problem import Problem, Shape, parse_problems


@dataclass(frozen=True)
class Spec:
    name: str
    dtype: str
    out_dtype: str
    precision: str
    fast_accumulation: bool = False
    scaling: str = ""  # FP8: "tensor" or "row"
    weights: str = ""  # "int4"
    scale_dtype: str = ""
    zeros: bool = True
    group: int = 128
    a_layout: str = "row"
    b_layout: str = "row"
    align: tuple[int, ...] = (1, 1, 1)
    contiguous: bool = False
    deterministic: bool = True
    special_values: bool = True
    devices: tuple[str, ...] = ("cpu", "cuda")
    uses: tuple[str, ...] = ()
    shapes: tuple[str, ...] = ()
    expected_wrong: tuple[str, ...] = ()  # the problems on which it is wrong on purpose
    own_reference: bool = False
    fingerprint: str = ""

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Spec":
        chosen = {field.name: values[field.name] for field in fields(cls)}
        typed: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in chosen.items()}
        return cls(**typed)

    @property
    def own_problems(self) -> tuple[Problem, ...]:
        return parse_problems(*self.shapes)

    @property
    def operand_format(self) -> tuple[object, ...]:
        """Kernels that agree on this can share inputs and references."""
        owner = self.name if self.own_reference else ""
        return (
            *(self.dtype, self.scaling, self.weights),
            *(self.scale_dtype, self.zeros, self.group, owner),
        )

    @property
    def claim(self) -> str:
        return f"{self.precision}×int4" if self.weights else self.precision

    def may_use(self, *libraries: str) -> bool:
        """A kernel that names no library may use any."""
        return not self.uses or any(library in self.uses for library in libraries)

    def why_not(self, shape: Shape, device: str) -> str | None:
        """The reason to skip this shape on this device, if the kernel declared one."""
        if device not in self.devices:
            return "needs a GPU" if device == "cpu" else "runs on a CPU: pass --device cpu"
        if self.shapes and shape not in {problem.shape for problem in self.own_problems}:
            return "runs only on its own shapes"
        for letter, size, multiple in zip("MNK", shape, self.align, strict=True):
            if size % multiple:
                return f"needs {letter} to be a multiple of {multiple}"
        return None
