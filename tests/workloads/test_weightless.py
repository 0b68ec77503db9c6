import json
from dataclasses import replace

import pytest
import torch

from gemmbench.support.errors import UsageError
from gemmbench.workloads.reading import read_workload
from gemmbench.workloads.shape_files import ShapeList
from gemmbench.workloads.weightless import client
from tests.workloads.recorded import brief, calls, captured, left_out

transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 96}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "torch_dtype": "bfloat16"}
LLAMA = SIZES | {"model_type": "llama"}
MIXTRAL = SIZES | {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2}
BART = {"model_type": "bart", "d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
BART |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "vocab_size": 96}
UNKNOWN = {"model_type": "some_new_vl", "text_config": SIZES}


def run_model(config, tokens=16, train=False):
    from gemmbench.workloads.weightless import child

    return child.run_model(json.loads(json.dumps(config)), [tokens], train=train, device="cpu")


def without_groups(workload):
    found = {}
    for product in workload.products:
        key = replace(product, group_sizes=())
        found[key] = found.get(key, 0) + product.calls
    return found


@pytest.mark.parametrize("config", [LLAMA, MIXTRAL, BART], ids=lambda config: config["model_type"])
def test_a_config_gives_the_products_of_a_real_training_step(tmp_path, config):
    task = "AutoModelForSeq2SeqLM" if config is BART else "AutoModelForCausalLM"
    model = getattr(transformers, task).from_config(transformers.AutoConfig.for_model(**config))
    ids = torch.arange(16)[None]
    real = captured(tmp_path, lambda: model.eval()(ids, labels=ids).loss.backward())
    assert without_groups(run_model(config, train=True)) == without_groups(real)


def test_tokens_spread_evenly_among_experts():
    assert {p.group_sizes for p in run_model(MIXTRAL).products} == {(), (8, 8, 8, 8)}
    assert {p.group_sizes for p in run_model(MIXTRAL, tokens=1).products} == {(), (1, 1, 0, 0)}


def test_a_multimodal_model_runs_its_text_and_names_the_rest():
    vision = SIZES | {"model_type": "clip_vision_model"}
    workload = run_model({"model_type": "llava", "text_config": LLAMA, "vision_config": vision})
    assert calls(workload) == calls(run_model(LLAMA))
    assert left_out(workload)["model.vision_tower"][0] == "not run on this input"
    assert left_out(workload)["scaled_dot_product_attention"] == ("fused attention", 2)


def test_a_model_that_cannot_run_without_its_processor_gives_its_text_model():
    small = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
    parts = {"text_config": LLAMA, "vision_config": small, "qformer_config": small}
    workload = run_model({"model_type": "instructblip", **parts})
    assert calls(workload) == calls(run_model(LLAMA))
    assert "all of instructblip but its text model" in left_out(workload)


def test_an_encoder_takes_more_tokens_than_it_has_positions():
    bert = SIZES | {"model_type": "bert", "max_position_embeddings": 8}
    assert brief(run_model(bert, tokens=24))["addmm 24x48x32 bfloat16"] == 2


@pytest.mark.parametrize(
    ("config", "says"),
    [
        (UNKNOWN, "does not know the model type 'some_new_vl'"),
        ({"model_type": "new", "architectures": ["LlamaForCausalLM"]}, "model type 'new'"),
        ({"model_type": "llava", "text_config": {"model_type": "new"}}, "model type 'new'"),
        (SIZES, 'no "model_type"'),
        (LLAMA | {"hidden_size": "big"}, "could not run this 'llama' model.*hidden_size"),
    ],
)
def test_what_transformers_does_not_know_is_refused(config, says):
    with pytest.raises(UsageError, match=says):
        run_model(config)


def test_a_folder_s_code_never_runs_and_the_answer_is_cached(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "cache"))
    for name in ("modeling.py", "transformers.py"):
        (tmp_path / name).write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "modeling.Own"}, "_attn_implementation": "someone/kernel"}
    (tmp_path / "config.json").write_text(json.dumps(BART | own))
    workload = read_workload(["."], device="cpu")
    assert calls(workload) == calls(run_model(BART))
    assert not (tmp_path / "ran").exists()

    monkeypatch.delattr(client, "_ask_child")
    counts = ShapeList(tokens=[16]).read(["."]).counts  # BART is not in the table
    assert {str(problem): count for problem, count in counts.items()}["16x96x32"] == 1


def test_without_transformers_only_the_table_s_types_give_shapes(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_version", lambda package: "")
    (tmp_path / "llama.json").write_text(json.dumps(LLAMA))
    (tmp_path / "new.json").write_text(json.dumps(UNKNOWN))
    assert ShapeList(folder=tmp_path).read(["llama.json"]).problems
    with pytest.raises(
        UsageError, match=r"'some_new_vl' model are not known.*Install transformers"
    ):
        ShapeList(folder=tmp_path).read(["new.json"])
    with pytest.raises(UsageError, match="pip install transformers"):
        read_workload(["llama.json"], folder=tmp_path)
