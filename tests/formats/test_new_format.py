import re

from tests.conftest import ROOT
from tests.copies import copy_of_gemmbench

KERNELS = """
import gemmbench

int8 = gemmbench.kernel(dtype="bfloat16", weights="int8", shapes="32x48x64")

@int8
def right(a, codes, scales):
    return (a.float() @ codes.float() * scales).bfloat16()

@int8
def one_scale_for_all(a, codes, scales):
    return right(a, codes, scales[0, 0])

@int8
def narrow_scales(a, codes, scales):
    return right(a, codes, scales.bfloat16())

@int8
def loses_the_lowest_code(a, codes, scales):
    return right(a, codes.clamp(min=-127), scales)
"""


def follow_recipes(folder, *paths):
    """Adds to a copy of gemmbench the examples in CONTRIBUTING.md that start with these paths."""
    copy_of_gemmbench(folder)
    page = (ROOT / "CONTRIBUTING.md").read_text()
    examples = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL))
    for path in paths:
        (folder / path).write_text(examples[path])


def test_a_new_format_is_one_file(cli):
    follow_recipes(cli.folder, "gemmbench/formats/int8_weights.py")
    done = cli.check("--kernels", cli.write("kernels.py", KERNELS), "--device=cpu", "--quick")
    assert {name: (row["status"], row["fault"]) for name, row in done.rows.items()} == {
        "right": ("pass", ""),
        "one_scale_for_all": ("fail", "scales"),
        "narrow_scales": ("fail", "scales"),
        "loses_the_lowest_code": ("fail", "packing"),
    }, done.output
