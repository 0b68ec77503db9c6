"""A job's own side: it runs the task in its folder, and its last act is to write the reply."""

import contextlib
import itertools
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

from gemmbench.support import processes
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.files import replacing

TASK, REPLY = "task.pickle", "reply.pickle"
# A file that changes this often while the job lives, for a cluster that does not say so.
PULSE, PULSE_SECONDS = "pulse", 10


def run(folder: Path) -> None:
    threading.Thread(target=_beat, args=(folder / PULSE,), daemon=True).start()
    task = pickle.loads((folder / TASK).read_bytes())
    try:
        reply = task(folder)
    except (UsageError, Unavailable, BrokenStack) as error:
        reply = error  # an answer, which running it again would not change
    with replacing(folder / REPLY) as partial:
        partial.write_bytes(pickle.dumps(reply))


def _beat(pulse: Path) -> None:
    for count in itertools.count():
        with contextlib.suppress(OSError):
            pulse.write_text(str(count))
        time.sleep(PULSE_SECONDS)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run(Path(sys.argv[1]))
    except KeyboardInterrupt:
        sys.exit("It was told to stop.")
    finally:
        processes.stop_all()
