"""Track the speed and accuracy of matrix multiplies across library releases."""

from gemmbench.errors import Unsupported
from gemmbench.kernels.cuda.library import load_cuda
from gemmbench.kernels.kernel import kernel
from gemmbench.suite import Suite
from gemmbench.testing import assert_correct

__version__ = "0.1.0"
__all__ = ["Suite", "Unsupported", "assert_correct", "kernel", "load_cuda"]
