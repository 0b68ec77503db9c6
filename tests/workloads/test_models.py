import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.support.errors import UsageError
from gemmbench.workloads.models import model_shapes


def config(kind, hidden, mlp, layers, heads, shared, vocabulary, **rest):
    return {
        **{"model_type": kind, "hidden_size": hidden, "intermediate_size": mlp},
        **{"num_hidden_layers": layers, "num_attention_heads": heads},
        **{"num_key_value_heads": shared, "vocab_size": vocabulary, **rest},
    }


LLAMA = config("llama", 4096, 14336, 32, 32, 8, 128256)
MIXTRAL = config("mixtral", 4096, 14336, 32, 32, 8, 32000, num_local_experts=8)
MIXTRAL |= {"num_experts_per_tok": 2}
QWEN2_MOE = config("qwen2_moe", 2048, 5632, 24, 16, 16, 151936, moe_intermediate_size=1408)
QWEN2_MOE |= {"num_experts": 60, "num_experts_per_tok": 4, "shared_expert_intermediate_size": 5632}
QWEN3_MOE = config("qwen3_moe", 2048, 6144, 48, 32, 4, 151936, moe_intermediate_size=768)
QWEN3_MOE |= {"num_experts": 128, "num_experts_per_tok": 8, "head_dim": 128, "mlp_only_layers": []}
DEEPSEEK = config("deepseek_v3", 7168, 18432, 61, 128, 128, 129280, moe_intermediate_size=2048)
DEEPSEEK |= {"n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8}
DEEPSEEK |= {"first_k_dense_replace": 3, "q_lora_rank": 1536, "kv_lora_rank": 512}
DEEPSEEK |= {"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
GPT2 = {"model_type": "gpt2", "n_embd": 768, "n_head": 12, "n_layer": 12, "vocab_size": 50257}
# Its heads, their size and its vocabulary are left to the defaults.
GEMMA3 = {"model_type": "gemma3", "vision_config": {"hidden_size": 1152}}
GEMMA3["text_config"] = {"model_type": "gemma3_text", "hidden_size": 2560}
GEMMA3["text_config"] |= {"intermediate_size": 10240, "num_hidden_layers": 34}


def shapes(model, tokens=16, gpus=1):
    return {str(shape): calls for shape, calls in model_shapes(model, [tokens], gpus).items()}


def weights_read(model, tokens, gpus=1):
    return sum(s.n * s.k * calls for s, calls in model_shapes(model, [tokens], gpus).items())


def test_grouped_queries_and_a_gated_mlp_are_split_among_gpus():
    assert shapes(LLAMA, gpus=4) == {
        **{"16x1536x4096": 32, "16x4096x1024": 32, "16x7168x4096": 32, "16x4096x3584": 32},
        "16x32064x4096": 1,
    }
    assert shapes(LLAMA, gpus=16)["16x512x4096"] == 32  # two query heads, and a copy of K and V


@pytest.mark.parametrize(
    ("model", "embedding", "billions"),
    [
        (LLAMA, 128256 * 4096, 8.03),
        (MIXTRAL, 32000 * 4096, 46.7),
        (QWEN2_MOE, 151936 * 2048, 14.3),
        (QWEN3_MOE, 151936 * 2048, 30.5),
        (DEEPSEEK, 129280 * 7168, 671),
        (GPT2, 1024 * 768, 0.1244),  # these two share their embedding with the output
        (GEMMA3, 0, 3.88),
    ],
)
def test_a_long_prompt_reads_as_many_weights_as_the_model_has(model, embedding, billions):
    assert weights_read(model, 4096) + embedding == pytest.approx(billions * 1e9, rel=0.002)


def test_experts_share_the_tokens():
    assert shapes(MIXTRAL, 1)["1x28672x4096"] == 2 * 32
    assert shapes(MIXTRAL, 2048)["512x28672x4096"] == 8 * 32
    assert shapes(MIXTRAL, 2048)["2048x8x4096"] == 32
    assert shapes(QWEN3_MOE | {"mlp_only_layers": [0, 5]})["16x12288x2048"] == 2


def test_latent_attention_splits_only_its_heads():
    found = shapes(DEEPSEEK, gpus=8)
    attention = ("16x2112x7168", "16x3072x1536", "16x4096x512", "16x7168x2048")
    assert [found[shape] for shape in attention] == [61] * 4
    assert shapes(DEEPSEEK | {"q_lora_rank": None}, gpus=8)["16x576x7168"] == 61


@given(st.integers(1, 10**5), st.sampled_from([1, 2, 4, 8]))
def test_gpus_share_a_dense_model_s_weights_evenly(tokens, gpus):
    assert weights_read(LLAMA, tokens, gpus) * gpus == weights_read(LLAMA, 1)


@pytest.mark.parametrize("model", [LLAMA, MIXTRAL, QWEN2_MOE, QWEN3_MOE, DEEPSEEK])
def test_a_config_with_no_model_type_is_read_by_its_keys(model):
    assert shapes(model | {"model_type": None}) == shapes(model)


@pytest.mark.parametrize(
    ("model", "gpus", "says"),
    [
        (LLAMA | {"model_type": "jamba"}, 1, "'jamba' model are not known"),
        (LLAMA, 3, "32 attention heads do not divide among 3 GPUs"),
        (LLAMA | {"hidden_size": "big"}, 1, "\"hidden_size\" is 'big'"),
        ({"model_type": "qwen2", "hidden_size": 64}, 1, 'no "num_hidden_layers"'),
        (MIXTRAL | {"num_experts_per_tok": 9}, 1, "from 1 to 8"),
        (GPT2 | {"add_cross_attention": True}, 1, "not modelled"),
    ],
)
def test_what_cannot_be_modelled_is_refused(model, gpus, says):
    with pytest.raises(UsageError, match=says):
        shapes(model, gpus=gpus)
