"""Tasks for jobs, in a module that imports quickly."""

import os
import signal
import time

from gemmbench.support.errors import Unavailable


def hold_gpu(shared, together, folder):
    """Fails if its GPU is taken, and returns only once `together` GPUs have been held at once."""
    gpu = os.environ["CUDA_VISIBLE_DEVICES"]
    (shared / gpu).mkdir()
    while not (shared.parent / "met").exists():
        if len(list(shared.iterdir())) == together:
            (shared.parent / "met").touch()
        time.sleep(0.01)
    (shared / gpu).rmdir()
    return gpu


def die(tally, times, folder):
    with tally.open("a") as file:
        file.write("x")
    if len(tally.read_text()) <= times:
        print("out of memory", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def refuse(tally, folder):
    die(tally, 0, folder)
    raise Unavailable("no wheel")


def hang(folder):
    time.sleep(1000)
