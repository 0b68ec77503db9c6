import pytest

from gemmbench.support.errors import UsageError
from gemmbench.workflows.nightly.settings import settings_of


def test_one_name_needs_no_list_and_an_id_may_be_pasted_loosely():
    given = {"follow": "cutlass, ours@", "accepted": {" 0123456789AB": "why"}}
    settings = settings_of({"gemmbench": {"nightly": given}})
    assert settings == (["cutlass", "ours@"], [], {"0123456789ab": "why"})


@pytest.mark.parametrize(
    ("ours", "message"),
    [
        ({"nightly": {"pin": []}}, "Did you mean pins"),
        ({"accepted": {}}, "belongs inside"),
        ({"nightly": []}, "write"),
        ({"nightly": {"follow": [3.7]}}, "names in quotes"),
        ({"nightly": {"accepted": ["0123456789ab"]}}, "the reason"),
        ({"nightly": {"accepted": {"0123456789ab": " "}}}, "needs a reason"),
        ({"nightly": {"accepted": {"my_gemm": "why"}}}, "not an id"),
    ],
)
def test_a_mistake_is_named(ours, message):
    with pytest.raises(UsageError, match=message):
        settings_of({"gemmbench": ours})
