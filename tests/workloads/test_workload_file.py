import contextlib
import gzip
import json
import re
from pathlib import Path

import pytest

from gemmbench.support.errors import UsageError
from gemmbench.workloads import reading
from gemmbench.workloads.reading import read_workload
from gemmbench.workloads.shape_files import ShapeList
from gemmbench.workloads.summary import summary
from gemmbench.workloads.workload_file import write_workload
from tests.workloads.recorded import brief, damaged_copies

STORED = Path(__file__).with_name("format1.json")
TEXT = STORED.read_text()


def read(tmp_path, content):
    (tmp_path / "step.json").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return read_workload(["step.json"], folder=tmp_path)


def test_format_1_opens_and_is_written_back_the_same(tmp_path):
    workload = read(tmp_path, TEXT)
    assert brief(workload) == {"addmm 64x16x8 bfloat16": 3, "_grouped_mm 32x16x8 bfloat16": 2}
    assert summary(workload) == [
        "2 products, in 5 calls.",
        "Missed: mine::gemm (custom operator), 4 calls.",
    ]
    write_workload(tmp_path / "again.json", workload)
    assert (tmp_path / "again.json").read_text() == TEXT


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(TEXT.encode(), mtime=0),
        json.dumps(json.loads(TEXT), sort_keys=True, indent=4),
    ],
    ids=["mark", "Windows", "gzip", "reformatted"],
)
def test_a_file_reads_as_people_save_it(tmp_path, content):
    assert repr(read(tmp_path, content)) == repr(read(tmp_path, TEXT))


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        (TEXT, "", "is empty"),
        (TEXT, TEXT[:300], "damaged or cut short"),
        (TEXT, "1x2x3", "goes to --shapes"),
        (TEXT, '{"format": 1, "products": []}', "holds no product"),
        (TEXT, '{"format": 2}', "has format 2, and this gemmbench reads up to 1"),
        ('"format": 1,', "", "not a version number"),
        ('"addmm"', '"from_file"', "product 1 names 'from_file', which is not one of ATen's"),
        ('"default", "group', '"__class__", "group', "$.products[0].overload"),
        ('"bfloat16"', '"load"', "unknown dtype 'load'"),
        ('["beta", 0.5]', '["beta", "load"]', "has 'load' for beta"),
        ('["beta", 0.5]', '["out", 1]', "option named 'out'"),
        ("[64, 8]", "[64, 9]", "cannot multiply sizes [64, 9] by [8, 16]"),
        ("[64, 8]", "[-64, 8]", "size in 'mat1'"),
        ("[16]", "[15]", "cannot add sizes [15] to [64, 16]"),
        ("[1, 8]", "[1, 99999999999999]", "strides in 'mat2'"),
        ("[20, 0, 12]", "[20, 1, 12]", "product 2 has group sizes that do not fit in 32"),
        ("[20, 0, 12]", "[20, 12]", "one size for each group"),
        ('"calls": 3', '"calls": 0', 'number of "calls"'),
        ('"calls": 3', '"cals": 3', 'number of "calls"'),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, old, new, says):
    with pytest.raises(UsageError, match=f"^step.json.*{re.escape(says)}"):
        read(tmp_path, TEXT.replace(old, new))


def test_no_damaged_value_gets_past_as_another_error():
    opened = 0
    for document in damaged_copies(json.loads(TEXT)):
        with contextlib.suppress(UsageError):
            workload = reading.recorded_workload(document)
            assert all(product.flops > 0 for product in workload.products)
            "\n".join(summary(workload)).encode()
            opened += 1
    assert opened


def test_several_files_add_up_and_the_smallest_products_go_at_the_limit(tmp_path, monkeypatch):
    (tmp_path / "copy.json").write_text(TEXT)
    monkeypatch.setattr(reading, "MOST_PRODUCTS", 1)
    workload = read_workload([str(STORED), "copy.json"], folder=tmp_path)
    assert brief(workload) == {"addmm 64x16x8 bfloat16": 6}
    assert [row.calls for row in workload.left_out] == [4, 8]


def test_options_for_a_model_are_refused_without_one():
    with pytest.raises(UsageError, match="--train is for a model"):
        read_workload([str(STORED)], train=True)


def test_as_shapes_each_group_is_a_plain_product():
    counts = ShapeList().read([str(STORED)]).counts
    assert {str(p): n for p, n in counts.items()} == {"64x16x8": 3, "20x16x8": 2, "12x16x8": 2}
