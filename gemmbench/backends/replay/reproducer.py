"""A replay as plain Python."""

from gemmbench.backends.backend import Reproducer
from gemmbench.backends.replay import flags
from gemmbench.backends.replay.kernel import keywords_of
from gemmbench.model.product import Product

_CODE = """{switches}


def bind(*arguments, out):
    # The operator's arguments were saved with their strides.
    return lambda: {call}
"""


def reproducer_of(product: Product) -> Reproducer:
    has_out = product.tensor("out") is not None
    arguments = ["*arguments[:-1]", "out=arguments[-1]"] if has_out else ["*arguments"]
    arguments += [f"{name}={value!r}" for name, value in keywords_of(product).items()]
    call = f"torch.ops.aten.{product.operator}.{product.overload}({', '.join(arguments)})"
    if len(product.b.sizes) == 1:
        call += ".view(-1, 1)"
    elif product.group_sizes:  # nothing is written past the last group
        call += "[: len(out)]"
    return Reproducer(_CODE.format(switches=flags.as_code(product), call=call), packed=True)
