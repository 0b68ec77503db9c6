from tests.formats.test_new_format import follow_recipes

KERNELS = """
import gemmbench

biased = gemmbench.kernel(op="biased", shapes="32x48x64")
on_int8 = gemmbench.kernel(dtype="bfloat16", weights="int8", op="biased", shapes="32x48x64")

@biased
def right(a, b, bias):
    return a @ b + bias

@biased
def no_bias(a, b, bias):
    return a @ b

@biased
def narrow_a(a, b, bias):
    return a.bfloat16().float() @ b + bias

@on_int8
def right_on_int8(a, codes, scales, bias):
    return (a.float() @ codes.float() * scales + bias).bfloat16()

@on_int8
def no_scales(a, codes, scales, bias):
    return right_on_int8(a, codes, 1, bias)

@on_int8
def bias_before_scales(a, codes, scales, bias):
    return right_on_int8(a, codes, scales, bias * scales)
"""


def test_a_new_operation_is_one_file_and_works_with_a_new_format(cli):
    follow_recipes(cli.folder, "gemmbench/ops/biased.py", "gemmbench/formats/int8_weights.py")
    done = cli.check("--kernels", cli.write("kernels.py", KERNELS), "--device=cpu", "--quick")
    assert {name: (row["status"], row["fault"]) for name, row in done.rows.items()} == {
        "right": ("pass", ""),
        "no_bias": ("fail", "operand"),
        "narrow_a": ("fail", "input-bits"),
        "right_on_int8": ("pass", ""),
        "no_scales": ("fail", "scales"),
        "bias_before_scales": ("fail", "operand"),
    }, done.output
    assert "input bias" in done.rows["no_bias"]["reason"]
