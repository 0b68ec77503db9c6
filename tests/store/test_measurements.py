import json

import pytest

from gemmbench import store
from tests.conftest import ROOT
from tests.histories import record


def test_adding_replaces_the_same_case_and_keeps_an_older_form_of_the_kernel(tmp_path):
    place = record(5).place
    first, edited, again = (
        record(5, error=e, fingerprint=f)[1] for e, f in [(1, "a"), (2, "b"), (3, "b")]
    )
    for measurement in (first, edited, again):
        store.add(tmp_path, place, [measurement])
    assert store.read_all(tmp_path) == ([(place, first), (place, again)], [])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda line: line[:50],
        lambda line: b"\xff\xfe" + line,
        lambda line: b"[1]",
        lambda line: line.replace(b'"format":1', b'"format":2'),
        lambda line: json.dumps(json.loads(line) | {"samples": [0, "x"]}).encode(),
        lambda line: line.replace(b'"status":"pass",', b""),
        lambda line: line.replace(b'"bits":null', b'"bits":"many"'),
    ],
)
def test_a_line_that_cannot_be_read_is_named_and_never_lost(tmp_path, spoil):
    place, measurement = record(5)
    store.add(tmp_path, place, [measurement])
    damaged = spoil(place.path(tmp_path).read_bytes().strip())
    place.path(tmp_path).write_bytes(damaged)
    store.add(tmp_path, place, [measurement])
    history = store.read_all(tmp_path)
    assert history.records == [(place, measurement)]
    assert [damage.path for damage in history.damage] == [place.path(tmp_path)]
    assert place.path(tmp_path).read_bytes().startswith(damaged + b"\n")


def test_a_checkout_with_windows_line_ends_reads_the_same(tmp_path):
    stored = record(5)
    store.add(tmp_path, stored.place, [stored.measurement])
    path = stored.place.path(tmp_path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert store.read_all(tmp_path) == ([stored], [])


def test_a_line_may_lack_optional_keys_have_unknown_ones_and_hold_any_log(tmp_path):
    place, measurement = record(5, log="half \ud800")
    store.add(tmp_path, place, [measurement])
    row = json.loads(place.path(tmp_path).read_text())
    del row["bits"], row["launches"], row["reason"]
    place.path(tmp_path).write_text(json.dumps(row | {"added_later": [1]}))
    assert store.read_all(tmp_path) == ([(place, measurement)], [])


def test_the_committed_results_open_whole():
    history = store.read_all(ROOT / "results")
    assert history.records and not history.damage
