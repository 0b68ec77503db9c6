import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gemmbench.support.errors import UsageError
from gemmbench.workflows.config import load_config
from tests.conftest import ROOT

RIGHT = json.loads((ROOT / "asv.conf.json").read_text())


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def loaded(values):
        (tmp_path / "asv.conf.json").write_text(f"// A comment.\n{json.dumps(values)}")
        return load_config()

    return loaded


@pytest.mark.parametrize(
    ("values", "says"),
    [
        (RIGHT | {"version": "1"}, '"version" is "1", and must be the number 1'),
        (RIGHT | {"branches": "numpy"}, '"branches" is "numpy", and must be a list'),
        (RIGHT | {"results_dir": None}, '"results_dir" is null, and must be text'),
        (RIGHT | {"hash_length": "8"}, '"hash_length" is "8", and must be a whole number'),
        (RIGHT | {"version": 2}, "newer"),
        (["version"], "must hold one object"),
    ],
)
def test_a_value_of_the_wrong_type_is_named(load, values, says):
    with pytest.raises(UsageError, match=says):
        load(values)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(sorted(RIGHT)), st.sampled_from([True, [7], [[]]]))
def test_no_key_takes_what_none_can_hold(load, key, value):
    with pytest.raises(UsageError, match=f'"{key}" is '):
        load(RIGHT | {key: value})


def test_keys_of_other_tools_are_left_alone(load):
    assert load(RIGHT | {"theirs": [7]}).values["theirs"] == [7]
