"""A worker's loop: a request in, and its phases and an answer out."""

import dataclasses
import faulthandler
import gc
import json
import os
import pickle
import traceback

from gemmbench.backends import registry
from gemmbench.stacks import sources
from gemmbench.support import phases, processes
from gemmbench.support.errors import UsageError
from gemmbench.worker import files_read, libraries
from gemmbench.worker.protocol import Answer, Introduction, Start


def serve(requests_descriptor: int, replies_descriptor: int) -> None:
    processes.die_with_parent()
    processes.take_descendants_along()
    faulthandler.enable()
    # A kernel's own children must not hold the pipes open after a crash.
    os.set_inheritable(requests_descriptor, False)
    os.set_inheritable(replies_descriptor, False)
    requests, replies = os.fdopen(requests_descriptor, "rb"), os.fdopen(replies_descriptor, "w")

    def send(message: phases.Phase | Answer) -> None:
        """A phase is a JSON list, and an answer an object."""
        replies.write(json.dumps(vars(message) if isinstance(message, Answer) else message) + "\n")
        replies.flush()

    start: Start = pickle.load(requests)
    gc.disable()  # collecting while torch loads finds nothing, and takes a tenth of the start
    sources.begin(start.stand_ins)
    try:
        libraries.put_in_place(start.paths, start.load)
        from gemmbench.worker.handlers import Handlers

        files_read.begin()
        if not start.kernels_file:
            registry.adopt_builtin_kernels(start.paths)
        handlers = Handlers(start)
        introduction = handlers.introduce()
    except UsageError as error:
        introduction = Introduction(usage_error=str(error))
    except Exception as error:
        traceback.print_exc()
        introduction = Introduction(error=f"{type(error).__name__}: {error}")
    files_read.so_far()  # as they were when loaded, in case one is edited later
    send(Answer(dataclasses.asdict(introduction)))
    gc.freeze()  # or each full collection would walk all of torch, in the middle of a sample
    gc.enable()
    phases.report_to(send)
    while introduction.versions and requests.peek(1):
        send(handlers.answer(*pickle.load(requests)))
    os._exit(0)  # without waiting for threads that a kernel left running
