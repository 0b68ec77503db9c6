"""A job's own side: it runs the task in its folder, and its last act is to write the reply."""

import pickle
import signal
import sys
from pathlib import Path

from gemmbench.support import processes
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.files import replacing

TASK, REPLY = "task.pickle", "reply.pickle"


def run(folder: Path) -> None:
    task = pickle.loads((folder / TASK).read_bytes())
    try:
        reply = task(folder)
    except (UsageError, Unavailable, BrokenStack) as error:
        reply = error  # an answer, which running it again would not change
    with replacing(folder / REPLY) as partial:
        partial.write_bytes(pickle.dumps(reply))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run(Path(sys.argv[1]))
    except KeyboardInterrupt:
        sys.exit("It was told to stop.")
    finally:
        processes.stop_all()
