"""torch's releases. Each brings its own cuBLAS, cuDNN and Triton."""

from gemmbench.stacks.lines.line import Line

LINE = Line(
    name="torch",
    place=3,
    package="torch",
    repository="pytorch/pytorch",
    oldest="2.4.0",
    clone_marker="torch/torch_version.py",
    module="torch",
    own_environment=True,
    large=True,
    also_affects=("triton",),
    under_every_kernel=True,
    rules_out_torch_control=True,
    in_curves_on=("cpu", "cuda"),
)
