import shutil
import socket
import ssl
import subprocess

import pytest

from gemmbench.stacks import index, pip
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.listing import listing_of
from gemmbench.support.errors import NoSuchRelease, Unavailable
from gemmbench.support.secrets import hosts_only, without_credentials
from tests.indexes import serving, set_pip, write_wheel

OLD, NEW = parse_point("numpy-2.0.0"), parse_point("numpy-2.1.0")


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "cache"))
    for version in ("2.0.0", "2.1.0", "2.2.0rc1"):
        write_wheel(tmp_path / "wheels", "numpy", version)
    return tmp_path / "wheels"


def versions(package="numpy"):
    listing = listing_of(package)
    listing.require_whole()
    return sorted(file.version for file in listing.files)


@pytest.mark.parametrize(("typed", "login"), [("me:s3%40cret", "me:s3@cret"), ("s3cr", "s3cr:")])
def test_an_index_with_a_token_lists_its_releases(wheels, monkeypatch, typed, login):
    with serving(wheels, login=login) as host:
        set_pip(monkeypatch, index_url=f"http://{typed}@{host}/simple", quiet=3)
        assert index.listed_releases("numpy") == {OLD: "2025-03-04", NEW: "2025-03-04"}
        assert "s3" not in repr(listing_of("numpy"))


def test_credentials_may_be_in_netrc(wheels, monkeypatch, tmp_path):
    (netrc := tmp_path / "netrc").write_text("machine 127.0.0.1 login me password s3cret")
    monkeypatch.setenv("NETRC", str(netrc))
    with serving(wheels, login="me:s3cret") as host:
        set_pip(monkeypatch, index_url=f"http://{host}/simple")
        assert len(versions()) == 3


def test_settings_for_the_users_own_environment_do_not_block_a_release(
    wheels, monkeypatch, tmp_path
):
    (pins := tmp_path / "pins.txt").write_text("numpy==2.1.0")
    with serving(wheels, login="me:s3cret") as host:
        (tmp_path / "pip.conf").write_text(
            f"[global]\nindex-url = http://me:s3cret@{host}/simple\nconstraint = {pins}\n"
            f"require-hashes = true\nlog = {tmp_path}/log"
        )
        set_pip(monkeypatch, config_file=tmp_path / "pip.conf", constraint=pins, no_binary=":all:")
        assert index.wheel_of(OLD).name == "numpy-2.0.0-py3-none-any.whl"
    assert not (tmp_path / "log").exists()


def test_pips_files_and_variables_count_in_pips_order(monkeypatch, tmp_path):
    for folder, text in {
        "shared/pip": "[global]\ntimeout = 1\ncert = shared\nproxy = shared\nquiet = 3",
        "own/pip": "[global]\ncert = own\nfind_links = own\n[install]\nfind-links =\n a\n b",
    }.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "pip.conf").write_text(text)
    set_pip(monkeypatch, config_file="", default_timeout=2)
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "shared"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "own"))
    found = pip.settings()
    assert (found["timeout"], found["cert"], found["proxy"]) == ("2", "own", "shared")
    assert found["find-links"].split() == ["a", "b"] and "quiet" not in found


def test_every_index_and_folder_counts(wheels, monkeypatch, tmp_path):
    write_wheel(tmp_path / "extra", "numpy", "1.0")
    write_wheel(tmp_path / "a folder", "numpy", "1.1")
    write_wheel(tmp_path / "a folder", "numpy_financial", "1.2")
    (tmp_path / "a folder/numpy-1.3-cp27-none-win32.whl").touch()
    (page := tmp_path / "simple/numpy").mkdir(parents=True)
    (page / "index.html").write_text('<a href="numpy-1.4%2Bcpu-py3-none-any.whl#sha256=0">x</a>')
    with (
        serving(wheels) as first,
        serving(tmp_path / "extra", html=True) as second,
        serving(wheels, status=403) as bucket,
    ):
        extra = f"http://{second}/simple/ {page.parent.as_uri()} http://{bucket}/cu126"
        places = {"extra_index_url": extra, "find_links": (tmp_path / "a folder").as_uri()}
        set_pip(monkeypatch, index_url=f"http://{first}/simple", **places)
        assert versions() == ["1.0", "1.1", "1.4+cpu", "2.0.0", "2.1.0", "2.2.0rc1"]
        monkeypatch.setenv("PIP_NO_INDEX", "true")
        assert (versions(), versions("Numpy.Financial"), versions("numpi")) == (
            ["1.1"],
            ["1.2"],
            [],
        )


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_private_certificate_is_trusted_only_as_pip_is_told(wheels, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-keyout", key, "-out", certificate, "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(wheels, tls=tls) as host:
        for trust in ({"cert": certificate}, {"trusted_host": host}):
            set_pip(monkeypatch, index_url=f"https://{host}/simple", **trust)
            assert len(versions()) == 3
        set_pip(monkeypatch, index_url=f"https://{host}/simple")
        with pytest.raises(Unavailable, match="certificate"):
            versions()


@pytest.mark.parametrize("html", [False, True])
def test_a_yanked_release_is_told_apart(wheels, monkeypatch, html):
    with serving(wheels, html=html, yanked={"numpy-2.0.0-py3-none-any.whl": "bad"}) as host:
        set_pip(monkeypatch, index_url=f"http://{host}/simple")
        assert list(index.listed_releases("numpy")) == [NEW]
        assert index.yanked_releases("numpy") == {OLD: "" if html else "bad"}


def failure_to_fetch(point):
    with pytest.raises(Unavailable) as caught, index.fetching(point):
        raise Unavailable("pip says: No matching distribution found")
    return caught.value


@pytest.mark.parametrize("status", [401, 403, 429, 503])
def test_an_index_that_refuses_is_not_a_missing_release(wheels, monkeypatch, status):
    with serving(wheels, status=status) as host:
        url = f"http://me:s3cret@{host}/s3cret/simple"
        set_pip(monkeypatch, index_url=url, find_links=wheels)
        error = failure_to_fetch(parse_point("numpy-2.0.1"))
    assert not isinstance(error, NoSuchRelease)
    assert f"http://{host} did not answer ({status}" in str(error) and "s3cret" not in str(error)


@pytest.mark.parametrize(("listens", "says"), [(False, "refused"), (True, "timed out")])
def test_an_index_that_is_down_or_hangs_is_named(monkeypatch, listens, says):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        set_pip(monkeypatch, index_url=f"http://127.0.0.1:{port.getsockname()[1]}", timeout=0.1)
        with pytest.raises(Unavailable, match=f"did not answer.*{says}"):
            index.listed_releases("numpy")


def test_an_index_that_answers_can_say_that_there_is_no_such_release(wheels, monkeypatch):
    with serving(wheels) as host:
        set_pip(monkeypatch, index_url=f"http://{host}/simple")
        error = failure_to_fetch(parse_point("numpy-2.0.1"))
    assert isinstance(error, NoSuchRelease) and "numpy-2.0.0, numpy-2.1.0" in str(error)


def test_pips_complaint_holds_no_token(wheels, monkeypatch):
    set_pip(monkeypatch, no_index=1)
    with serving(wheels, status=500) as host, pytest.raises(Unavailable) as caught:
        url = f"http://s3cret@{host}/s3cret/numpy-2.0.0-py3-none-any.whl?key=s3cret"
        pip.pip("download", f"--dest={wheels.parent}", url)
    assert "127.0.0.1" in str(caught.value) and "s3cret" not in str(caught.value)


def test_credentials_are_taken_out_of_any_address():
    text = "From 'https://me:p@ss@example.org/a/b.whl?sig=1&x=2'. Is it a@b, or http://c/d?"
    assert without_credentials(text) == (
        "From 'https://example.org/a/b.whl'. Is it a@b, or http://c/d?"
    )
    assert hosts_only("at https://t@example.org:8/t/simple now") == "at https://example.org:8 now"
