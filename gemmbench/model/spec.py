"""What a kernel takes and claims. Plain data, so that it crosses between processes."""

from dataclasses import dataclass, replace
from functools import cached_property

from gemmbench.model.problem import (
    COUNTED_PROBLEMS,
    DEFAULT_PROBLEMS,
    USUAL_COUNT,
    Problem,
    Shape,
    parse_problems,
)

Option = str | bool | int | tuple[int, ...]


@dataclass(frozen=True)
class Spec:
    """A fingerprint hashes these names and values, so renaming one ends users' curves."""

    name: str
    dtype: str
    out_dtype: str
    precision: str
    # What the format and the operation were declared with. Only they read it.
    options: tuple[tuple[str, Option], ...] = ()
    leading_axis: str = ""  # "batch" or "groups", if its shapes have four parts
    a_layout: str = "row"
    b_layout: str = "row"
    align: tuple[int, ...] = (1, 1, 1)
    contiguous: bool = False
    strided_out: bool = False
    strided_scales: bool = False
    reuses_output: bool = False
    deterministic: bool = True
    special_values: bool = True
    devices: tuple[str, ...] = ("cpu", "cuda")
    uses: tuple[str, ...] = ()
    shapes: tuple[str, ...] = ()
    expected_wrong: tuple[str, ...] = ()  # the problems on which it is wrong on purpose
    claim: str = ""  # the format's words for its precision
    fingerprint: str = ""

    @cached_property
    def own_problems(self) -> tuple[Problem, ...]:
        return tuple(map(self.problem_for, parse_problems(*self.shapes)))

    @cached_property
    def _own_sizes(self) -> set[tuple[int, ...]]:
        # How the rows fall into groups is data, which a kernel cannot choose.
        return {(*problem.shape, problem.shape.count) for problem in self.own_problems}

    def default_problems(self, device: str) -> tuple[Problem, ...]:
        return COUNTED_PROBLEMS.get((self.leading_axis, device), DEFAULT_PROBLEMS[device])

    def problem_for(self, problem: Problem) -> Problem:
        """With a count of batches or groups, if the kernel needs one."""
        if problem.shape.count or not self.leading_axis:
            return problem
        return problem._replace(shape=replace(problem.shape, count=USUAL_COUNT))

    @property
    def operand_format(self) -> str:
        """Kernels that agree on this can share inputs, unless they bring their own."""
        group_step = self.align[0] if self.leading_axis == "groups" else 1
        return repr((self.dtype, self.options, self.out_dtype, group_step))

    def may_use(self, *libraries: str) -> bool:
        """A kernel that names no library may use any."""
        return not self.uses or any(library in self.uses for library in libraries)

    def why_not(self, shape: Shape, device: str) -> str | None:
        """The reason to skip this shape on this device, if the kernel declared one."""
        if device not in self.devices:
            return "needs a GPU" if device == "cpu" else "runs on a CPU: pass --device cpu"
        if shape.count and not self.leading_axis:
            return "takes no batches or groups"
        if (shape.skewed or shape.groups) and self.leading_axis != "groups":
            return "takes no groups"
        if self.shapes and (*shape, shape.count) not in self._own_sizes:
            return "runs only on its own shapes"
        if any(rows % self.align[0] for rows in shape.groups):
            return f"needs each group's rows to be a multiple of {self.align[0]}"
        for letter, size, multiple in zip("MNK", shape, self.align, strict=True):
            if size % multiple:
                return f"needs {letter} to be a multiple of {multiple}"
        return None
