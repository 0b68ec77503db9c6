"""Mending the scripts that asv copies into its explorer."""

from pathlib import Path

_AS_TEXT = '$("<span>").text({}).html()'
_CODE_AS_TEXT = {"title: bm.code,": f"title: {_AS_TEXT.format('bm.code')},"}
_MACHINE_AS_TEXT = {"push(key + ': ' + val)": f"push({_AS_TEXT.format('key + `: ` + val')})"}
_NO_INTERNET = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>asv's explorer needs the internet</title>
<h1>asv's explorer needs the internet</h1>
<p>It loads its scripts from there, and one did not arrive. The page that
<code>gemmbench publish</code> writes has the same results, and needs no network.</p>
<p><a href="../index.html">Back to the findings and graphs</a></p>
</html>
"""
# asv puts a benchmark's title and code into the page as HTML, and a kernel's name is in both.
_MENDS = {
    "summarygrid.js": {
        "' + display_name + '": f"' + {_AS_TEXT.format('display_name')} + '",
        **_CODE_AS_TEXT,
    },
    "graphdisplay.js": {
        "' + name + '</li>'": f"' + {_AS_TEXT.format('name')} + '</li>'",
        **_CODE_AS_TEXT,
        **_MACHINE_AS_TEXT,
        # It opens a graph on its first branch alone, where most kernels have nothing to draw.
        "state[param] = [values[0]];": "state[param] = values;",
    },
    "summarylist.js": _MACHINE_AS_TEXT,
    "asv_ui.js": {"' + heading + '": f"' + {_AS_TEXT.format('heading')} + '"},
}


def mend_error_page(explorer: Path) -> None:
    """For an explorer inside the site, to which asv's own page has no way back."""
    (explorer / "error.html").write_text(_NO_INTERNET, encoding="utf-8")


def mend_scripts(explorer: Path) -> None:
    for name, mends in _MENDS.items():
        text = (explorer / name).read_text(encoding="utf-8")
        for old, new in mends.items():
            text = text.replace(old, new)
        (explorer / name).write_text(text, encoding="utf-8")
