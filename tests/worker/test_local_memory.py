"""No case is timed with the local memory that an earlier kernel's spills left behind."""

import textwrap

import pytest

from gemmbench.model.problem import Problem
from gemmbench.worker import protocol
from gemmbench.worker.handlers import Handlers

pytestmark = pytest.mark.gpu

# Setting the limit is what the driver does when it launches a kernel that spills that much.
DRIVER = """
import ctypes

driver = ctypes.CDLL("libcuda.so.1")

def grow():
    assert driver.cuCtxSetLimit(0, ctypes.c_size_t(4096)) == 0

def bytes_per_thread():
    size = ctypes.c_size_t()
    assert driver.cuCtxGetLimit(ctypes.byref(size), 0) == 0
    return size.value
"""


def test_a_built_in_kernel_starts_each_case_with_a_new_workers_local_memory():
    exec(DRIVER, driver := {})
    handlers = Handlers(protocol.Start([], {}, "cuda", None, 0, []))
    at_start = driver["bytes_per_thread"]()
    driver["grow"]()
    request = protocol.Hold(Problem.parse("256x256x256"), 0, True)
    answer = handlers.answer(protocol.Target("torch-bf16"), request)
    assert (driver["bytes_per_thread"](), answer.tainted) == (at_start, False)
    assert at_start < 4096


def test_a_users_kernel_that_grows_it_keeps_it_and_hands_it_to_no_other(cli):
    kernels = f"""
        import torch, gemmbench

        half = gemmbench.kernel(dtype="float16", contiguous=True, devices="cuda")
        grown = []

        def note(name):
            with open({str(cli.folder / "seen")!r}, "a") as file:
                print(name, bytes_per_thread(), file=file)

        @half
        def a_spills(a, b):
            if not grown:
                grown.append(grow())
            note("spills")
            return (a.double() @ b.double()).half()

        @half
        def b_follows(a, b):
            note("follows")
            return (a.double() @ b.double()).half()
        """
    file = cli.write("kernels.py", DRIVER + textwrap.dedent(kernels))
    done = cli.check("--kernels", file, "--shapes", "256x256x256,512x256x256", "--quick")
    seen = set((cli.folder / "seen").read_text().splitlines())
    assert (done.returncode, seen) == (0, {"spills 4096", "follows 1024"})
