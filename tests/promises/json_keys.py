"""The JSON keys that docs/formats.md promises. Every test that passes --json is held to them."""

_CASE = "dtype a_layout b_layout bias batch groups calls "
_CHECKED = _CASE + (
    "kernel shape seconds tflops ratio problem status reason fault expected_wrong claim bits "
    "rounding errors timer control launches not_probed warnings log"
)
_SIDE = "status reason fault error seconds bits rounding timer launches log"
_COMPARED = _CASE + (
    "kernel shape problem speed accuracy reason wrong ratio interval threshold runs notes old new "
    "id accepted outgrown unfinished code"
)
_FINDING = (
    "id machine line kernel shapes kind last_good first_bad fixed_in before after open reason "
    "change problems stack sentence bisect side_by_side"
)
_ALARM = (
    "id machine line kernel change cause since at newest errors sentence state note culprit subject"
)

# For each report, the keys at each path. A path that a report lacks is not required.
_KEYS = {
    "check": {
        "": "verdict results",
        "results": _CHECKED,
        "configs": "kernel config status fault reason",
    },
    "speed": {"": "results", "results": _CHECKED},
    "tune": {"": "results", "results": "kernel class tile speed reason"},
    "track": {
        "": "measured not_measured changes lightly_judged undecided bits_changed totals unseen",
        "bits_changed": "kernel before after problems",
        "changes": "kernel change before after problems sentence",
    },
    "compare": {
        "": "verdict reason results",
        **dict.fromkeys(("old", "new"), "name stack"),
        "totals": "kernel old_seconds new_seconds problems",
        "results": _COMPARED,
        **dict.fromkeys(("results old", "results new"), _SIDE),
    },
    "bisect": {
        "": "found change before after steps reason",
        "comparison": _COMPARED,
        "submodules": "path before after",
    },
    "nightly": {
        "": "verdict measured not_measured postponed doubts notes alarms",
        "alarms": _ALARM,
    },
    "findings": {"": "findings unclear", "findings": _FINDING, "unclear": _FINDING},
}
# The keys that come once a command got far enough to fill the first.
_ONCE_STARTED = {
    "check": ("results", "stack warnings total totals left_out"),
    "compare": ("results", "old new differences warnings total totals left_out listings"),
    "bisect": (
        "change",
        "kernel shape problem subject files not_measured submodules flaky comparison",
    ),
}


def require_promised_keys(kind, report):
    assert report["schema"] == 1
    for path, keys in _KEYS[kind].items():
        rows = [report]
        for step in path.split():
            found = [row[step] for row in rows if step in row]
            rows = [row for item in found for row in (item if isinstance(item, list) else [item])]
        for row in rows:
            assert set(keys.split()) - set(row) == set(), (kind, path)
    sign, keys = _ONCE_STARTED.get(kind, ("", ""))
    if report.get(sign):
        assert set(keys.split()) - set(report) == set(), kind
