"""What a kernel takes and claims. Plain data, so that it crosses between processes."""

from dataclasses import dataclass

from gemmbench.model.problem import Problem, Shape, parse_problems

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

    @property
    def own_problems(self) -> tuple[Problem, ...]:
        return parse_problems(*self.shapes)

    @property
    def operand_format(self) -> str:
        """Kernels that agree on this can share inputs, unless they bring their own."""
        return repr((self.dtype, self.options))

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
