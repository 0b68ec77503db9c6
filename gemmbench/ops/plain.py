"""C = A @ B."""

from gemmbench.ops.base.operation import Operation


class Plain(Operation):
    name = "plain"


OPERATION = Plain
