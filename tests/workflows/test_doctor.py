import re


def test_it_says_what_runs_here_and_how_to_get_the_rest(cli):
    done = cli("doctor", CUDA_VISIBLE_DEVICES="", PATH="", NVIDIA_TF32_OVERRIDE="0")
    assert done.returncode == 0
    assert re.search(r"on the CPU +yes", done.stdout)
    assert re.search(r"git +no: install git", done.stdout)
    assert re.search(r"Triton kernels +no: needs GPU", done.stdout)
    assert "NVIDIA_TF32_OVERRIDE is set" in done.stdout


def test_an_old_torch_is_refused_and_not_measured(cli):
    # The working folder comes first on the path of `python -m`.
    (cli.folder / "torch-2.3.1.dist-info").mkdir()
    cli.write("torch-2.3.1.dist-info/METADATA", "Name: torch\nVersion: 2.3.1\n")
    for done in (cli("doctor"), cli("check")):
        assert done.returncode == 3
        assert "torch is 2.3.1, and must be 2.4.0 or later" in done.output
