"""A worker's loop: one JSON request a line in, and phases and a reply out."""

import faulthandler
import gc
import json
import os
import sys
import traceback
from typing import Any

from gemmbench.backends import registry
from gemmbench.judge import phases
from gemmbench.stacks import sources
from gemmbench.support.errors import UsageError
from gemmbench.support.processes import die_with_parent


def serve(requests_descriptor: int, replies_descriptor: int) -> None:
    die_with_parent()
    faulthandler.enable()
    # A kernel's own children must not hold the pipes open after a crash.
    os.set_inheritable(requests_descriptor, False)
    os.set_inheritable(replies_descriptor, False)
    requests, replies = os.fdopen(requests_descriptor), os.fdopen(replies_descriptor, "w")

    def send(message: dict[str, Any]) -> None:
        replies.write(json.dumps(message) + "\n")
        replies.flush()

    settings = json.loads(requests.readline())
    sys.path[:0] = paths = settings.pop("paths")
    sources.begin(settings.pop("stand_ins"))
    try:
        from gemmbench.worker.handlers import Handlers

        if not settings["kernels_file"]:
            registry.adopt_builtin_kernels(paths)
        bench = Handlers(**settings)
        send({"reply": bench.introduce()})
    except UsageError as error:
        send({"reply": {"usage_error": str(error)}})
        return
    except Exception as error:
        traceback.print_exc()
        send({"reply": {"error": f"{type(error).__name__}: {error}"}})
        return
    gc.freeze()  # or each full collection would walk all of torch, in the middle of a sample
    phases.report_to(send)
    for line in requests:
        send({"reply": bench.answer(**json.loads(line)), **bench.health()})
    os._exit(0)  # without waiting for threads that a kernel left running
