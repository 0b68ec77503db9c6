"""Package indexes of the tests' own, on the loopback interface."""

import base64
import contextlib
import http.server
import json
import os
import threading
import zipfile
from urllib.parse import quote

from packaging.utils import canonicalize_name

JSON = "application/vnd.pypi.simple.v1+json"


def write_wheel(folder, name, version, code="", requires=()):
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    metadata += [f"Requires-Dist: {needed}" for needed in requires]
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", f"__version__ = {version!r}\n{code}")
        wheel.writestr(f"{info}/METADATA", "\n".join(metadata))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def set_pip(monkeypatch, **settings):
    """These settings, and none of the host's."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in {"config_file": os.devnull, "retries": 0, **settings}.items():
        monkeypatch.setenv(f"PIP_{name.upper()}", str(value))


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        index, name = self.server, self.path.rstrip("/").rpartition("/")[2].replace("%2B", "+")
        signed = f"Basic {base64.b64encode(index.login.encode()).decode()}"
        wheels = sorted(index.folder.glob("*.whl"))
        listed = [w for w in wheels if canonicalize_name(w.name.split("-")[0]) == name]
        if index.login and self.headers["Authorization"] != signed:
            self.reply(401)
        elif index.status:
            self.reply(index.status)
        elif name.endswith(".whl"):
            self.reply(200, (index.folder / name).read_bytes(), "application/zip")
        elif not listed:
            self.reply(404)
        elif index.html:
            marks = dict.fromkeys(index.yanked, " data-yanked")
            links = (f'<a href="../{quote(w.name)}"{marks.get(w.name, "")}>x</a>' for w in listed)
            self.reply(200, "".join(links).encode(), "text/html")
        else:
            files = [
                {"filename": w.name, "url": f"../{quote(w.name)}", "hashes": {}}
                | {"upload-time": "2025-03-04T05:06:07Z", "yanked": index.yanked.get(w.name, False)}
                for w in listed
            ]
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
            self.reply(200, json.dumps(page).encode(), JSON)

    def reply(self, status, body=b"", kind="text/plain"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder, *, login="", status=None, html=False, yanked=None, tls=None):
    """Yields the host and port of an index of the folder's wheels."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(folder=folder, login=login, status=status, html=html)
        server.yanked = yanked or {}
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
