import json

import json5
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmbench.support.json5_editing import with_value


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '{\n    "a": 1 // one, }\n    /* "b": 2 */\n}\n',
            '{\n    "a": 1, // one, }\n    /* "b": 2 */\n    "x": {\n        "y": 5\n    }\n}\n',
        ),
        ("{\r\n\ta: '//',\r\n}", '{\r\n\ta: \'//\',\r\n\t"x": {\r\n\t\t"y": 5\r\n\t},\r\n}'),
        ('{\n  "x": {},\n  "z": [{}]\n}', '{\n  "x": {\n    "y": 5\n  },\n  "z": [{}]\n}'),
        ('{"a": {"x": 1}}', '{"a": {"x": 1}, "x": {"y": 5}}'),
        ("\ufeff{x: {y: [1, {}] /* old */ }}", "\ufeff{x: {y: 5 /* old */ }}"),
        ('{"x": {}, "\\u0078": { }}', '{"x": {}, "\\u0078": {"y": 5 }}'),
    ],
)
def test_comments_and_layout_stay(before, after):
    assert with_value(before, ("x", "y"), 5) == after


TEXT = st.text(st.sampled_from("ax\"'\\/*{}[],: \n\u2028é"), max_size=5)
VALUES = st.recursive(
    TEXT | st.integers(), lambda v: st.lists(v, max_size=2) | st.dictionaries(TEXT, v), max_leaves=4
)


@settings(max_examples=30)
@given(st.dictionaries(TEXT, VALUES, max_size=3), TEXT, VALUES, st.sampled_from([None, 0, 2, "\t"]))
def test_only_that_value_changes(values, key, value, indent):
    text = f"// {{\n{json.dumps(values, indent=indent)} /* }} */"
    edited = with_value(with_value(text, ("new", "first"), 1), ("new", key), value)
    assert json5.loads(edited) == values | {"new": {"first": 1, key: value}}
    assert edited.startswith("// {\n") and edited.endswith(" /* } */")
