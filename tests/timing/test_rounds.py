import statistics

from gemmbench import store
from gemmbench.timing.rounds import before_the_clock_fell
from tests.conftest import ROOT


def test_an_h100s_ratio_repeats_once_the_rounds_at_a_lower_clock_are_left_out():
    case = ("cutlass-sm80-tf32", "2048x14336x4096-outliers")
    paths = (ROOT / "results").glob("nvidia-h100*/cutlass-*-037db93d.jsonl")
    stored = (m for path in paths for _, m in store.read_file(path).records)
    taken = [(m.samples, m.control_samples) for m in stored if (m.kernel, m.problem) == case]

    def spread(runs):
        ratios = [statistics.median(a / b for a, b in zip(*run, strict=True)) for run in runs]
        return max(ratios) / min(ratios)

    assert spread(taken) > 1.07 and spread(map(before_the_clock_fell, taken)) < 1.01


def test_noise_a_spike_and_a_slow_start_are_no_fall():
    for own in ([100, 101] * 5, [100] * 5 + [130, 130, 100, 100], [110] * 4 + [100] * 5):
        assert before_the_clock_fell((own, [])) == (own, [])
