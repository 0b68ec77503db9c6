import gzip
import os
import re
import threading
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.support.errors import UsageError
from gemmbench.workloads import sources
from gemmbench.workloads.doubts import Doubts
from gemmbench.workloads.shape_files import read_shapes
from gemmbench.workloads.shape_tables import table_problems
from gemmbench.workloads.table_headers import find_header

BOTH = ["8x320x96", "48x64x1280"]
TUNED = """Validator,PT_VERSION,2.9.1
GemmAndBiasTunableOp_Half_TN,tn_320_8_96_ld_96_96_320,Gemm_Cublaslt_3,0.01
ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_64_48_1280_ld_1_1_1_rw_0_bias_None
"""
FORMS = {
    "a list under a comment": "# M, N, K\n8x320x96\n48x64x1280 # the last\n",
    "a list under a header": "M,N,K\n8x320x96\n48x64x1280\n",
    "a list under its form": "M x N x K\n8x320x96\n48x64x1280\n",
    "tuples": "(M, N, K);mm-tflops\n(8, 320, 96);1.5\n(48, 64, 1280);2\n",
    "quoted tuples": 'us,"(M, K, N)"\n3,"(8, 96, 320)"\n4,"(48, 1280, 64)"\n',
    "bare tuples": "[m,n,k],us\n[8,320,96],3\n[48,64,1280],4\n",
    "only tuples": "(N, M, K)\n(320, 8, 96)\n(64, 48, 1280)\n",
    "printed": "  (M, N, K)   us\n-------  --\n (8, 320, 96)  1.5\n(48, 64, 1280)  2\n",
    "boxed": "+---+---+\n| M | N | K |\n+===+===+\n| 8 | 320 | 96 |\n| 48 | 64 | 1280 |\n+---+\n",
    "a column of shapes": "layer,Shape\nup,8x320x96\ndown,48 x 64 x 1280\n",
    "in another order": "layer\tshape (MxKxN)\nup\t8x96x320\ndown\t48x1280x64\n",
    "two orders": "M,N,K\n8,320,96\n\nK,layer,M,N\n1280,down,48,64\n",
    "a comment above the header": "# M, N, K\nK;N;M\n96;320;8\n1280;64;48\n",
    "a comment below the header": "K,N,M\n# each is MxNxK\n96,320,8\n1280,64,48\n",
    "a title with the form": "Sizes, as MxNxK\nK,N,M\n96,320,8\n1280,64,48\n",
    "a layer called mean": "layer,M,N,K\nmean,8,320,96\nvar,48,64,1280\n",
    "TunableOp": TUNED,
    "TunableOp, saved again": TUNED.replace(",", ";").replace("\n", ";;\r\n"),
}


@pytest.fixture
def read(tmp_path, capsys):
    def shapes_and_warnings(text):
        (tmp_path / "t.csv").write_text(text)
        return list(map(str, read_shapes([str(tmp_path / "t.csv")]))), capsys.readouterr().err

    return shapes_and_warnings


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_read_with_no_warning(read, form):
    assert read(FORMS[form]) == (BOTH, "")


@pytest.mark.parametrize(
    "text",
    [
        "GemmStridedBatchedTunableOp_float_NT,nt_320_8_96_B_5_ld_320_8_320,Default,0.1",
        "(B, M, N, K);us\n(5, 8, 320, 96);1",
    ],
)
def test_a_batch_stays_a_batch(read, text):
    assert read(text) == (["5x8x320x96"], "")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("op,M,N,K\nup,8,320,96\nSum,8,1,96\n", "line 3 is left out, taken for a total"),
        ("op,M,N,K\nup,8,320,96\n#3 up,8,1,96\n", "line 3 is left out, taken for a comment"),
        ("op,M,N,K\nup,8,320,96\ndown,,,\n\ngate\n", "lines 3 and 5 is left out, taken for a note"),
        ("(M, N, K);us\n(8, 320, 96);1\naverage;1\n", "line 3 is left out, taken for a total"),
        ("48,64,1280\nM,N,K\n8,320,96\n", "line 1 is left out, taken for a title"),
        ("down 48 64 1280\n8x320x96\n", "line 1 is left out, taken for a title"),
        ("# M, K, N\n8x320x96\n", "line 1 says MxKxN, but a list is read as MxNxK"),
        ("op,M,N,K,us\n7,8,320,96\n", "line 2 has fewer cells"),
        ("M,N,K,us\n8,320,96,\n8,320,96,4\n", "line 3 has more cells"),
        ("batch,M,N,K\n4,8,320,96\n", "line 2 is read without its batch"),
        ("GemmTunableOp_Half_NN,nn_320_8_96\nGemmTunableOp_Half_NN,nn_0_8_8", "an empty product"),
    ],
)
def test_a_row_that_is_left_out_or_in_doubt_is_named(read, text, says):
    shapes, warnings = read(text)
    assert shapes == BOTH[:1] and says in warnings


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("M,N,K,us\n8,320,96,1\n2,048,64,64\n", "line 3: 2,048 may be one number"),
        ("M,N,K,us\n8,64,4,096\n", "line 2: 4,096 may be one number"),
        ("M,N,K,us\n1,536,64,64,\n", "line 2: 1,536 may be one number"),
        ("M,N,K,,\n1,536,64,64,\n", "line 2: 1,536 may be one number"),
        ("calls,M,N,K,us\n1,000,8,64,64\n", "line 2: 1,000 may be one number"),
        ('M,N,K,note\n1,2,3,"\n4,5,6,"\n', "line 2: a quote that opens here runs over"),
        ("M,N,K\n1,2,3\n# K,N,M\n4,5,6\n", "line 3 names the sizes in other places"),
        ("op,M,N,K\nup,1,2,3\ndown 4x5x6\n", "line 3: M is empty"),
        ("(M, N, K);us\n(1,024, 8, 8);1\n", "line 2: '1x024x8x8' is not MxNxK"),
        ("shape;us\n(8, 16, 32);1\n", "line 2: '(8, 16, 32)' is not a shape"),
        (TUNED + "GemmTunableOp_Half_NN,nn_8_8", "line 4: TunableOp's sizes"),
        ('{"model_type": "new_vl", "text_config": {"hidden_size": 64}}', "'new_vl'"),
    ],
)
def test_a_row_that_would_be_misread_is_refused(read, text, says, monkeypatch):
    monkeypatch.setattr("gemmbench.workloads.shape_files.has_transformers", lambda: False)
    with pytest.raises(UsageError, match=re.escape(says)):
        read(text)


@given(
    st.lists(st.text("#sumtoal: 1-", max_size=6) | st.sampled_from(["sum", "Total"]), max_size=5),
    st.sampled_from(",;\t|"),
)
def test_whatever_its_label_a_row_is_read_or_named(labels, delimiter):
    rows = [(label, str(line), "64", "32") for line, label in enumerate(["up", *labels], start=2)]
    lines, doubts = [delimiter.join(row) for row in [("op", *"MNK"), *rows]], Doubts()
    read = [problem.shape.m for problem in table_problems(lines, find_header(lines), doubts)]
    named = map(int, re.findall("[0-9]+", " ".join(doubts.sentences)))
    assert sorted([*read, *named]) == list(range(2, len(lines) + 1))


def test_a_model_with_no_type_is_said_to_be_read_as_llama(read):
    sizes = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    _, warnings = read(str(dict.fromkeys((*sizes, "vocab_size"), 8)).replace("'", '"'))
    assert "taken to be Llama's" in warnings


@pytest.mark.parametrize("piped", [False, True])
def test_a_gzip_file_past_the_limit_is_refused_with_little_of_it_in_memory(
    tmp_path, monkeypatch, piped
):
    def file_of(mebibytes):
        path = tmp_path / f"{mebibytes}.json.gz"
        packed = gzip.compress(b"{") + gzip.compress(b" " * 2**20) * mebibytes
        if piped:
            os.mkfifo(path)
            threading.Thread(target=path.write_bytes, args=(packed,)).start()
        else:
            path.write_bytes(packed)
        return path

    assert sources.read_text(file_of(2)) == "{" + " " * 2**21
    monkeypatch.setattr(sources, "LARGEST_TRACE", 64 * 2**20)
    tracemalloc.start()
    with pytest.raises(UsageError, match="over the limit"):
        sources.read_text(file_of(65))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 2**20
