"""Asking a package index for a page, with pip's credentials, certificates and proxy.

The HTTP libraries are imported only when there is an index to ask, since they are slow to load.
"""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from gemmbench.stacks import pip

if TYPE_CHECKING:
    import httpx2

_MOST_SECONDS = 15.0  # pip's own default. A longer setting is meant for large downloads.
_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{_JSON}, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class NoAnswer(Exception):
    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


def indexes(settings: dict[str, str]) -> list[str]:
    if settings.get("no-index", "").lower() in ("1", "y", "yes", "t", "true", "on"):
        return []
    from unearth import PackageFinder

    first = settings.get("index-url") or PackageFinder().sources[0]["url"]
    return list(dict.fromkeys([first, *settings.get("extra-index-url", "").split()]))


def get(url: str) -> "httpx2.Response":
    import httpx2

    try:
        with _client(url) as client:
            token = _token_for(url)
            response = client.get(url, auth=(token, "")) if token else None
            if response is None or response.status_code == 401:  # then it was a user's name
                response = client.get(url)
    except httpx2.TimeoutException:
        raise NoAnswer("it timed out") from None
    except (httpx2.InvalidURL, ValueError):  # its message may quote a part of the password
        raise NoAnswer("its address, or pip's proxy or timeout, is not valid") from None
    except (httpx2.HTTPError, OSError) as error:
        raise NoAnswer(str(error) or type(error).__name__) from None
    if not response.is_success:
        status = response.status_code
        advice = ": check its credentials" if status in (401, 403) else ""
        raise NoAnswer(f"{status} {response.reason_phrase}{advice}", status)
    return response


def _token_for(url: str) -> str | None:
    """What stands alone before the @ of this address, or of an index's on the same host."""
    asked, *known = map(urlsplit, (url, *indexes(pip.settings())))
    for parts in (asked, *known):
        if parts.username and (parts.hostname, parts.port) == (asked.hostname, asked.port):
            return unquote(parts.username) if parts.password is None else None
    return None


@contextlib.contextmanager
def _client(url: str) -> Iterator["httpx2.Client"]:
    """One that signs in, and trusts, as pip would."""
    import httpx2
    from unearth.auth import MultiDomainBasicAuth

    for library in ("httpx2", "unearth"):  # both log addresses, and asv shows every log
        logging.getLogger(library).setLevel(logging.ERROR)
    settings, address = pip.settings(), httpx2.URL(url)
    names = {address.host, f"{address.host}:{address.port}"}
    trusted = not names.isdisjoint(settings.get("trusted-host", "").split())
    if address.scheme == "http" and not trusted and address.host not in _LOOPBACK:
        raise NoAnswer("pip uses plain HTTP only for a host in its trusted-host setting")
    context = httpx2.create_ssl_context(verify=not trusted)
    bundles = map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))
    if bundle := settings.get("cert") or next(filter(None, bundles), None):
        path = Path(bundle).expanduser()
        context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
    if own := settings.get("client-cert"):
        context.load_cert_chain(Path(own).expanduser())
    proxy = settings.get("proxy")
    with httpx2.Client(
        auth=MultiDomainBasicAuth(prompting=False, index_urls=indexes(settings)),
        verify=context,
        proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"),
        timeout=min(float(settings.get("timeout", _MOST_SECONDS)), _MOST_SECONDS),
        headers={"Accept": _ACCEPT},
        follow_redirects=True,
    ) as client:
        yield client
