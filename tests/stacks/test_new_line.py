import json
import zipfile

import numpy
import pytest
from numpy import matmul

from gemmbench.stacks.lines import Line
from gemmbench.worker import usage
from tests.copies import copy_of_gemmbench
from tests.repositories import NARROW, RIGHT

LINE = """
from gemmbench.stacks.lines.line import Line

LINE = Line(
    name="tiny", package="tiny", module="tiny", repository="o/tiny", oldest="1.0", device="cpu"
)
"""
KERNELS = """
import gemmbench
import tiny

@gemmbench.kernel(uses="tiny", shapes="32x32x32")
def through_tiny(a, b):
    return tiny.gemm(a, b)

@gemmbench.kernel(uses="tiny", shapes="32x32x32")
def past_tiny(a, b):
    return a @ b
"""


def write_wheel(folder, version, code):
    with zipfile.ZipFile(folder / f"tiny-{version}-py3-none-any.whl", "w") as wheel:
        info = f"tiny-{version}.dist-info"
        wheel.writestr("tiny/__init__.py", f"__version__ = {version!r}\n{code}")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")


def test_a_new_line_is_one_file(cli):
    (copy_of_gemmbench(cli.folder) / "stacks/lines/tiny.py").write_text(LINE)
    (wheels := cli.folder / "cache/wheels").mkdir(parents=True)
    write_wheel(wheels, "1.0.0", RIGHT)
    write_wheel(wheels, "1.1.0", NARROW)
    options = ("--kernels", cli.write("kernels.py", KERNELS), "--threshold=900")
    offline = {"GEMMBENCH_CACHE": str(wheels.parent), "PIP_NO_INDEX": "1"}
    done = cli("compare", "tiny-1.0.0", "tiny-1.1.0", *options, "--json", "out.json", **offline)
    report = json.loads((cli.folder / "out.json").read_text())
    rows = {row["kernel"]: row for row in report["results"]}
    assert (report["verdict"], report["differences"]) == ("regressed", {"tiny": ["1.0.0", "1.1.0"]})
    assert rows["through_tiny"]["accuracy"] == "worse", done.output
    assert "never used what differs" in rows["past_tiny"]["reason"]


def imported_inside(a):
    from numpy import matmul as product

    return product(a, a)


@pytest.mark.parametrize(
    ("call", "touches"),
    [
        (lambda a: numpy.matmul(a, a), True),
        (lambda a: matmul(a, a), True),
        (imported_inside, True),
        (lambda a: numpy.linalg.multi_dot([a, a]), True),
        (lambda a: numpy.__version__, False),
    ],
)
def test_a_package_is_touched_by_its_compiled_functions_as_by_its_python(call, touches):
    line = Line(name="plain", package="numpy", module="numpy", repository="", oldest="1.0")
    with usage.watched() as seen:
        call([[1.0]])
    assert line.touched_by(seen.trace) == touches
