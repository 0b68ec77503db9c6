import gzip
import re
import sys
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.support.errors import UsageError
from gemmbench.workloads import shape_files, sources
from gemmbench.workloads.doubts import Doubts
from gemmbench.workloads.shape_files import MOST_SHAPES, read_shapes
from gemmbench.workloads.shape_tables import table_problems
from gemmbench.workloads.table_headers import find_header

SHAPES = ["16x6144x4096", "2048x1000x512"]
TABLES = {
    "plain": "M,N,K\n16,6144,4096\n2048,1000,512\n",
    "reordered": 'layer, k ,"m",N (out)\nqkv,4096,16,6144\n"up,\nfused",512,2048,1000',
    "titled": "sep=;\r\nM N K of Llama\r\n\r\nM;N;K;;\r\n16;6144;4096;;\r\n;;\r\n2048;1000;512\r\n",
    "pandas": ",M,N,K\n0,16.0,6144.0,4096.0\n1,2048.0,1000.0,512.0\n",
    "three decimals": "M,N,K\n16.000,6144.000,4096.000\n2048.000,1000.000,512.000\n",
    "thousands": 'M,N,K\n16,"6,144","4,096"\n"2,048","1,000",512\nTotal,7144,4608\n',
    "German": "M;N;K\n16;6.144;4.096\n2.048;1.000;512\n",
    "French": "M\tN\tK\r16,00\t6\u202f144,00\t4\xa0096,00\r2 048\t1 000\t512\r",
    "numpy": "# M N K\n1.600e+01 6.144e+03 4.096e+03\n2.048e+03 1e+03 5.120e+02\n",
    "Markdown": "| M | N | K |\n|--:|--:|--:|\n| 16 | 6144 | 4096 |\n| 2048 | 1000 | 512 |\n",
    "joined": "M,N,K\n16,6144,4096\n# more\nM,N,K\n2048,1000,512\n16,6144,4096\nFrom last week\n",
    "list": "Mixtral 8x7B\n\n16x6144x4096\n2048x1000x512\n",
}


def read(tmp_path, content, name="shapes.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(map(str, read_shapes([str(tmp_path / name)])))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("form", TABLES)
def test_a_table_reads_as_people_save_it(tmp_path, form, encoding):
    assert read(tmp_path, TABLES[form].encode(encoding)) == SHAPES


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize(
    "text", ["8x8x4096", "8×8×4096", "8 × 8 × 4096\r\n", "Größe;M;N;K\nµ;8;8;4\xa0096\n"]
)
def test_a_file_too_short_for_statistics_reads_in_every_encoding(tmp_path, text, encoding):
    assert read(tmp_path, text.encode(encoding)) == ["8x8x4096"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff8×8×4096".encode("utf-16-be"),
        "# 形状、行列\n8x8x4096\n".encode("shift-jis"),
        ("#" * 4095 + "é\n8×8×4096").encode(),
        ("#" * 9000 + "\n8×8×4096").encode("cp1252"),
    ],
    ids=["big-endian mark", "another code page", "a letter across blocks", "a late sign"],
)
def test_the_encoding_is_the_whole_files(tmp_path, content):
    assert read(tmp_path, content) == ["8x8x4096"]


@given(
    st.lists(st.tuples(*[st.integers(1, 2**31 - 1)] * 3), min_size=1, max_size=5, unique=True),
    st.permutations(range(3)),
    st.sampled_from(",;\t"),
    st.sampled_from(["{}", "{:.1f}", '"{:,.2f}"', "{:.18e}", " {} "]),
)
def test_any_table_reads_back(shapes, order, delimiter, form):
    rows = [["mNk"[i] for i in order], *([form.format(s[i]) for i in order] for s in shapes)]
    lines = [delimiter.join(row) for row in rows]
    problems = table_problems(lines, find_header(lines), Doubts())
    assert [tuple(problem.shape) for problem in problems] == shapes


def test_batches_and_groups_are_read_in_lists_and_on_the_command_line(tmp_path):
    many = f"64x({'+'.join(['12'] * 64)})x8x8"
    typed = ["4 x 16 x 32 x 64", "8x64x8x8-skewed", "( 5 + 0 + 2 )x8x8", many]
    expected = ["4x16x32x64", "8x64x8x8-skewed", "3x(5+0+2)x8x8", many]
    assert read(tmp_path, "Experts\n" + "\n".join(typed), "shapes.txt") == expected
    assert list(map(str, read_shapes([*typed[:2], "(5+0+2)x8x8", many]))) == expected


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("Title\nM,N,K\n1,2,3\n\n1,,3\n", "shapes.csv, line 5: N is empty"),
        ("M,N,K\n1,2,3.5\n", "line 2: K is '3.5'"),
        ("M,N,K\n0,2,3\n", "line 2: M is '0'"),
        ("M,N,K\n#REF!,2,3\n", "line 2: M is '#REF!'"),
        ("M,N,K\n16,4,096,512\n", "line 2 has 4 cells"),
        ("M;N;K\n16;4.000;512\n", "'4.000', which could have decimals or thousands"),
        ("M,N,K\n16,4.10E+03,512\n", "may have been rounded"),
        ('M,N,K,note\n1,2,3,"open\n4,5,6,\n', "line 2: its quotes"),
        ("name,M,N,K\nqkv;1;2;3\n", "line 2: M is empty"),
        ("M,N,K,m\n1,2,3,4\n", "two columns are named M"),
        ("16,4096,512\n", "header of M, N and K"),
        ("rows,N,K\nqkv,1,2\n", "needs M, N and K columns"),
        ("128x\n1x2x3\n", "line 1: '128x'"),
        ("M,N,K\n", "lists no shapes"),
        (b"", "lists no shapes"),
        (b"\x7fELF\x02\x01\x01\0\0\xff", "not a text file"),
        (b"PK\x03\x04", "Save the table as CSV"),
        (gzip.compress(b"{}" * 99, mtime=0)[:-9], "cut short"),
        ('{"hidden_size":\n', "line 2: the JSON is damaged"),
        ('{"a": 1}', "neither a model's config.json nor a profiler trace"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, says):
    with pytest.raises(UsageError, match=re.escape(says)):
        read(tmp_path, content)


def test_the_limits_hold_for_shapes_and_for_what_a_gzip_file_unpacks_to(tmp_path, monkeypatch):
    table = "M,N,K\n" + "".join(f"{m},1,1\n" for m in range(1, MOST_SHAPES + 1))
    assert len(read(tmp_path, table)) == MOST_SHAPES
    with pytest.raises(UsageError, match="more shapes than the limit"):
        read(tmp_path, table + "1,2,3\n")
    with pytest.raises(UsageError, match="more lines than the limit"):
        read(tmp_path, "1x1x1\n" * (shape_files.MOST_LINES + 1))
    monkeypatch.setattr(sources, "LARGEST_TRACE", 2**20)
    with pytest.raises(UsageError, match="over the limit"):
        read(tmp_path, gzip.compress(b"{" + b" " * 2**21), "trace.json.gz")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in with one model, which notes what it is asked for."""
    config = tmp_path / "fetched"
    config.write_text('{"model_type": "llama"}')

    class RepositoryNotFoundError(Exception):
        pass

    def download(name, file):
        module.asked.append((name, file))
        if name != "owner/model-3.1":
            raise RepositoryNotFoundError
        return config

    module = types.SimpleNamespace(
        asked=[], hf_hub_download=download, try_to_load_from_cache=lambda *_: None
    )
    monkeypatch.setitem(sys.modules, "huggingface_hub", module)
    monkeypatch.chdir(tmp_path)
    return module


def test_a_model_is_fetched_by_name(hub):
    assert str(read_shapes(["owner/model-3.1"])[0]) == "16x12288x4096"
    assert hub.asked == [("owner/model-3.1", "config.json")]
    with pytest.raises(UsageError, match=r"not a file here, and .* shows no model of that name"):
        read_shapes(["owner/other"])


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ("data/shapse.csv", "Did you mean shapes.csv"),
        ("data/shapes", "Did you mean shapes.csv"),
        ("dta/config.json", "no file dta/config.json"),
        ("8x7b.json", "no file 8x7b.json"),
        ("shapes", "neither a shape"),
        ("data", "holds no model's config.json"),
    ],
)
def test_a_mistyped_file_never_reaches_the_hub(hub, tmp_path, typed, says):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/shapes.csv").touch()
    with pytest.raises(UsageError, match=says):
        read_shapes([typed])
    assert not hub.asked
