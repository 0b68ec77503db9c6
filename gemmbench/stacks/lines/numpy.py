"""numpy's releases. Each wheel brings its own OpenBLAS."""

from gemmbench.stacks.lines.line import CallTrace, Line


class _Numpy(Line):
    def touched_by(self, call: CallTrace) -> bool:
        # An array's `@` leaves no trace, but Tensor.numpy and torch.from_numpy do.
        return call.ran("numpy") or any("numpy" in name for name in call.builtins)


LINE = _Numpy(
    name="numpy",
    place=4,
    package="numpy",
    repository="numpy/numpy",
    oldest="1.24.0",
    clone_marker="numpy/linalg/__init__.py",
    module="numpy",
    device="cpu",
    in_curves_on=("cpu", "cuda"),
)
