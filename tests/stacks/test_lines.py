from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.model.point import Point
from gemmbench.stacks import index, install, lines, stack
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.lines import Span, parse_point
from gemmbench.stacks.releases import Releases
from gemmbench.stacks.stack import curve_of
from gemmbench.stacks.versions import is_older, release_point
from gemmbench.support.errors import Unavailable, UsageError


@pytest.mark.parametrize(
    "text", ["cutlass-3.7", "cutlass==3.7.0.0", "nvidia-cutlass==3.7.0", " CUTLASS-v3.7.0"]
)
def test_one_release_has_one_name_and_one_hash(text):
    point = parse_point(text)
    assert (str(point), point.hash) == ("cutlass-3.7.0", "ae2bbab115652121ade0c38abbdc9cd2c087051d")


@given(st.sampled_from(list(lines.names())), st.tuples(*[st.integers(0, 99)] * 3))
def test_a_point_reads_back_from_its_name(line, version):
    assert parse_point(str(Point(line, version))) == Point(line, version)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("cutlas-3.7.0", "Did you mean cutlass"),
        ("numpy-2.3.0rc1", "not a final release"),
        ("numpy-2.3.0..numpy-2.2.0", "runs backwards"),
        ("numpy-2.3.0..torch-2.4.0", "one line"),
        ("..", "not a release"),
    ],
)
def test_a_bad_range_says_why(text, says, tmp_path):
    with pytest.raises(UsageError, match=says):
        Catalog(tmp_path).resolve(text)


@pytest.fixture
def releases(tmp_path):
    known = Releases(tmp_path)
    known.add({Point("cutlass", (3, minor, 0)): "2024-01-01" for minor in (10, 5, 6, 9)})
    return known


@pytest.mark.parametrize(
    ("text", "minors"),
    [
        ("cutlass-3.6..cutlass-3.10", [6, 9, 10]),
        ("cutlass-3.5..3.6", [5, 6]),
        ("cutlass-3.9..", [9, 10]),
        ("cutlass", [5, 6, 9, 10]),
        ("cutlass-3.9,cutlass-3.5", [5, 9]),
    ],
)
def test_a_range_includes_both_ends_in_version_order(releases, tmp_path, text, minors):
    assert [point.version[1] for point in Catalog(tmp_path).resolve(text, refresh=False)] == minors


def test_an_unknown_release_gets_the_nearest_real_ones(releases):
    with pytest.raises(
        UsageError, match=r"nearest are cutlass-3\.5\.0, cutlass-3\.6\.0, cutlass-3\.9"
    ):
        releases.resolve(Span.parse("cutlass-3.7"), refresh=False)


def test_releases_are_only_added_to_and_outlast_the_index(releases, tmp_path, monkeypatch):
    listed = {Point("cutlass", (3, 5, 0)): "2030-01-01", Point("cutlass", (5, 0, 0)): "2030-01-02"}
    monkeypatch.setattr(index, "listed_releases", lambda line: listed)
    monkeypatch.setattr(index, "yanked_releases", lambda line: {})
    monkeypatch.setattr(install, "cached_points", lambda line: set())
    monkeypatch.setattr("gemmbench.stacks.releases.installed_point", lambda line: None)
    releases.refresh("cutlass")

    def offline(line):
        raise Unavailable("no network")

    monkeypatch.setattr(index, "listed_releases", offline)
    later = Releases(tmp_path)
    dates = [str(later.dates[point]) for point in later.resolve(Span("cutlass"), refresh=True)]
    assert dates == ["2024-01-01"] * 4 + ["2030-01-02"]


def test_a_curve_leaves_out_what_its_line_varies_and_holds_the_variables(monkeypatch):
    plain = curve_of("numpy", "cpu")
    assert "torch" in plain and "numpy" not in plain
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert curve_of("numpy", "cpu") == plain | {"NVIDIA_TF32_OVERRIDE": "0"}


@pytest.mark.parametrize(
    ("line", "device", "parts"),
    [
        (None, "cpu", "torch numpy"),
        ("torch", "cpu", "numpy"),
        ("cutlass", "cuda", "torch numpy triton nvcc driver"),
        ("triton", "cuda", "torch numpy cutlass nvcc driver"),
        ("torch", "cuda", "numpy cutlass nvcc driver"),
        ("numpy", "cuda", "torch triton cutlass nvcc driver"),
    ],
)
def test_curves_hold_what_stored_ones_do(line, device, parts, monkeypatch, tmp_path):
    (headers := tmp_path / "include/cutlass").mkdir(parents=True)
    (headers / "cutlass.h").touch()
    (headers / "version.h").write_text("#define CUTLASS_MAJOR 4\n#define CUTLASS_MINOR 2\n")
    monkeypatch.setenv("CUTLASS_DIR", str(tmp_path))
    monkeypatch.setattr("importlib.metadata.version", lambda package: f"of {package}")
    monkeypatch.setattr(stack, "find_gpu", lambda: SimpleNamespace(driver="580.95.05"))
    monkeypatch.setattr(stack, "nvcc_version", lambda: "13.0.88")
    monkeypatch.setattr(stack, "variables_set", lambda device: {})
    values = {"cutlass": "4.2", "nvcc": "13.0.88", "driver": "580"}
    curve = curve_of(line, device)
    del curve["python"]
    assert curve == {name: values.get(name, f"of {name}") for name in parts.split()}


@pytest.mark.parametrize(
    "version", ["2.4.0rc1", "2.4.0rc1.post1", "2.4.0.dev3", "1!2.4", "2.x", "9" * 5000]
)
def test_only_a_final_release_is_a_point(version):
    assert release_point("torch", version) is None


def test_a_build_counts_as_its_release():
    assert release_point("torch", "2.11.0+cu130") == Point("torch", (2, 11, 0))
    versions = ["2.3.1+cpu", "2.4.0a0+git1a2b", "2.10.0", "a fork"]
    assert [is_older(version, "2.4.0") for version in versions] == [True, False, False, False]


def test_a_damaged_row_of_releases_is_kept_and_passed_over(tmp_path):
    rows = [
        b'{"format": 1, "point": "numpy-2.0.0", "date": "2024-06-16"}',
        b'{"format": 1, "point": "numpy-2.1.0", "date": "soon"}',
        b'{"format": 1, "point": 7, "date": "2024-06-16"}',
        b'{"format": 1, "point": "numpy-\xff',
        b"[]",
    ]
    (path := tmp_path / "releases.jsonl").write_bytes(b"\n".join(rows))
    known = Releases(tmp_path)
    known.add({Point("numpy", (2, 2, 0)): "2024-12-08"})
    assert list(map(str, known.on("numpy"))) == ["numpy-2.0.0", "numpy-2.2.0"]
    assert path.read_bytes().splitlines()[:-1] == rows
