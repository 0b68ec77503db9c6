import ctypes
import shutil

import pytest

from gemmbench.stacks.builds import Build, BuildError, Target, nvcc_version

pytestmark = pytest.mark.skipif(not nvcc_version(), reason="needs nvcc")


def test_a_build_is_keyed_by_content_and_only_by_the_headers_that_it_reads(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "cache"))
    here, there = tmp_path / "a folder", tmp_path / "elsewhere"
    (here / "lib/include").mkdir(parents=True)
    (here / "lib/include/used.h").write_text("#define ANSWER 41\n")
    (here / "k.cu").write_text('#include <used.h>\nextern "C" int answer() { return ANSWER; }\n')
    library = Build(here / "k.cu", Target(80, here / "lib")).ensure()
    assert ctypes.CDLL(str(library)).answer() == 41

    shutil.copytree(here, there)
    (there / "lib/include/unused.h").write_text("new\n")
    (there / "k.cu").write_text("// A comment.\n" + (here / "k.cu").read_text())
    moved = Build(there / "k.cu", Target(80, there / "lib"))
    assert moved.cached() == library
    assert Build(moved.source, moved.target, ("-DOTHER",)).cached() is None
    assert Build(moved.source, Target(90, there / "lib")).cached() is None

    (there / "lib/include/used.h").write_text("#define ANSWER (42)\n")
    assert ctypes.CDLL(str(moved.ensure())).answer() == 42


def test_a_failed_build_gives_the_first_error_and_the_log(tmp_path):
    (tmp_path / "bad.cu").write_text("int f() { return nonsense; }\n")
    with pytest.raises(BuildError, match=r'bad\.cu does not build: .*"nonsense"') as raised:
        Build(tmp_path / "bad.cu", Target(80, None)).ensure()
    assert "1 error detected" in raised.value.log
