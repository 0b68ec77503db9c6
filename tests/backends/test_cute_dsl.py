import sys

import pytest

from gemmbench.backends.cute_dsl import kernels
from gemmbench.stacks.builds import Target
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.errors import Unsupported


def test_cutlass_s_older_python_interface_is_not_taken_for_the_dsl(tmp_path, monkeypatch):
    (tmp_path / "cutlass").mkdir()
    (tmp_path / "cutlass/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cutlass", raising=False)
    monkeypatch.setattr(kernels, "current_target", lambda: Target(90, None))
    with pytest.raises(Unsupported, match="needs CuTe DSL"):
        kernels._require.__wrapped__()
    (tmp_path / "cutlass/cute").mkdir()
    kernels._require.__wrapped__()


@pytest.mark.gpu
@pytest.mark.index
@pytest.mark.skipif(not find_gpu() or find_gpu().arch != 90, reason="needs an sm90 GPU")
@pytest.mark.parametrize("release", ["4.2.1", "4.3.5"])
def test_the_kernel_passes_on_a_real_release(cli, release):
    done = cli.check(f"--point=cutlass-dsl-{release}", "-k=cutlass-dsl-bf16")
    assert (done.returncode, done.report["verdict"]) == (0, "pass"), done.output
