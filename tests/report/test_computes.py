import msgspec
import pytest

import gemmbench
from gemmbench.backends import registry
from gemmbench.backends.replay.specs import problem_of, spec_of
from gemmbench.kernels.kernel import registered
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.problem import Problem
from gemmbench.model.product import Product
from gemmbench.report.computes import computes
from tests.conftest import ROOT

PROBLEM = Problem.parse("128x128x128")


def stored(spec, problem=PROBLEM):
    text = msgspec.json.encode(Measurement.of(Case(spec, problem)))
    return msgspec.json.decode(text, type=Measurement)


@pytest.mark.parametrize(
    ("declarations", "words"),
    [
        ({"precision": "tf32"}, "FP32 × FP32 → FP32, multiplied as TF32"),
        (
            {"dtype": "float16", "weights": "uint4", "group": 64, "zeros": False, "op": "grouped"},
            "FP16 × unsigned INT4 weights → FP16, in groups of rows, "
            "FP16 scales for each 64 along K",
        ),
        (
            {
                "dtype": "float8_e5m2",
                "b_dtype": "float8_e4m3fn",
                "scaling": "block",
                "block": (1, 64, 32),
                "scale_dtype": "e8m0",
            },
            "FP8 E5M2 × FP8 E4M3 → BF16, E8M0 scales for each 1×32 of A and 32×64 of B",
        ),
        (
            {
                "dtype": "int8",
                "scaling": "tensor",
                "zero_point": True,
                "bias": True,
                "activation": "silu",
            },
            "INT8 × INT8 → BF16, a scale for each tensor, a zero point for A, "
            "plus a bias, then SiLU",
        ),
        (
            {"dtype": "bfloat16", "out_dtype": "float32", "accumulate": True, "a_layout": "column"},
            "BF16 × BF16 → FP32, added to the output, A column-major",
        ),
        ({"reference": lambda a, b: a @ b}, "Its own operation or inputs: FP32 × FP32 → FP32"),
    ],
)
def test_a_users_kernel_is_described_from_its_stored_declarations(declarations, words):
    gemmbench.kernel(name="mine", **declarations)(lambda a, b, out: None)
    assert computes(stored(registered.pop().spec)) == words


def test_every_declaration_of_a_built_in_kernel_has_words():
    assert [k for k, one in registry.builtin().items() if "=" in computes(stored(one.spec))] == []


def test_a_replay_names_its_operator():
    workload = msgspec.json.decode((ROOT / "tests/workloads/format1.json").read_bytes())
    product = msgspec.convert(workload["products"][0], Product)
    words = computes(stored(spec_of(product), problem_of(product)))
    assert words.startswith(f"A replay of torch's {product.operator}: ") and "=" not in words


@pytest.mark.parametrize(
    ("kernel", "claim", "words"),
    [
        (
            "cutlass-int4-f32scales",
            "bfloat16×int4",
            "BF16 × INT4 weights → BF16, FP32 scales and zeros for each 128 along K, "
            "B column-major",
        ),
        ("mine", "bfloat16×int4", "BF16 × INT4 weights"),
        ("mine", "tf32x3", "FP32 × FP32, multiplied as 3×TF32"),
        ("torch-bf16", "float8_e4m3fn", "FP8 E4M3 × FP8 E4M3"),
        ("mine", "", "A matrix product, of types that were not recorded"),
    ],
)
def test_a_result_of_the_first_release_has_words_too(kernel, claim, words):
    assert computes(Measurement(kernel=kernel, claim=claim, problem="8x8x8")) == words
