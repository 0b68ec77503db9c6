"""Mending the scripts that asv copies into its explorer."""

from pathlib import Path

_AS_TEXT = '$("<span>").text({}).html()'
_CODE_AS_TEXT = {"title: bm.code,": f"title: {_AS_TEXT.format('bm.code')},"}
# asv puts a benchmark's title and code into the page as HTML, and a kernel's name is in both.
_MENDS = {
    "summarygrid.js": {
        "' + display_name + '": f"' + {_AS_TEXT.format('display_name')} + '",
        **_CODE_AS_TEXT,
    },
    "graphdisplay.js": {
        "' + name + '</li>'": f"' + {_AS_TEXT.format('name')} + '</li>'",
        **_CODE_AS_TEXT,
        # It opens a graph on its first branch alone, where most kernels have nothing to draw.
        "state[param] = [values[0]];": "state[param] = values;",
    },
}


def mend_scripts(explorer: Path) -> None:
    for name, mends in _MENDS.items():
        text = (explorer / name).read_text(encoding="utf-8")
        for old, new in mends.items():
            text = text.replace(old, new)
        (explorer / name).write_text(text, encoding="utf-8")
