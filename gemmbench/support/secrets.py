"""Keeping credentials out of what is printed and stored, since reports get pasted and committed."""

import re


def without_credentials(text: str) -> str:
    """Takes the user, password and query out of each URL in the text."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"""(://[^\s?'"]*)\?[^\s'"]*=[^\s'"]*[^\s'".,:)]""", r"\1", text)


def hosts_only(text: str) -> str:
    """Cuts each web address in the text down to its host: some indexes put a token in the path."""
    return re.sub(r"""(https?://[^/\s'"]+)/[^\s'"]*""", r"\1", without_credentials(text))
