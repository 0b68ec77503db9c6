from gemmbench.model.measurement import Measurement
from gemmbench.report.terminal import check_report


def test_kernels_that_miss_the_same_probes_share_a_note():
    own = ["edges, many tiles: runs only on its own shapes"]
    rows = [
        Measurement(kernel="one", problem="8x8x8", not_probed=own),
        Measurement(kernel="two", problem="8x8x8", not_probed=[*own, "layouts: why: not"]),
    ]
    assert check_report(rows).split("\n\n")[1].splitlines() == [
        "Not probed for edges, many tiles: runs only on its own shapes (one, two)",
        "Not probed for layouts: why: not (two)",
    ]
