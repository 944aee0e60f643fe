"""What logs, terminals and editors do to a message on its way to a bug report."""

import html
import json
import textwrap

import yaml
from hypothesis import strategies as st

ESCAPES = [
    json.dumps,
    repr,
    html.escape,
    lambda text: json.dumps({"level": "error", "msg": text}, ensure_ascii=False),
    lambda text: json.dumps(text).replace("<", "\\u003c").replace("&", "\\u0026"),
    lambda text: f"level=error err={json.dumps(text)} tries=3",
    lambda text: repr(text.encode()),
]
PREFIXES = [
    "",
    "Error from server (Forbidden): ",
    "E0102 03:04:05.678901       1 reflector.go:150] Failed to watch *v1.Thing: ",
    "Jan 02 03:04:05 barn kubelet[812]: ",
    "2031-01-02T03:04:05.678901234Z stderr F ",
    "\x1b[1;31mError:\x1b[0m ",
    "  Warning  Failed  3s (x2 over 9s)  kubelet  user error: ",
]


def _cut(text, width):
    return [text[at : at + width] for at in range(0, len(text), width)]


def _at_spaces(text, width):
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


LAYOUTS = [
    lambda text, _: text,
    lambda text, width: "\n".join(_cut(text, width)),
    lambda text, width: "\r\n".join(_cut(text, width)),
    lambda text, width: "\n".join(f"│ {line:{width}} │" for line in _cut(text, width)),
    lambda text, width: "\n".join(f"\x1b[31m│\x1b[0m {line}" for line in _at_spaces(text, width)),
    lambda text, width: "\n".join(f"> {line}" for line in _at_spaces(text, width)),
    lambda text, width: "\n".join(f"2031-01-02T03:04:05.1Z    {line}" for line in _at_spaces(text, width)),
    lambda text, width: yaml.safe_dump({"message": text}, width=width, default_style='"', allow_unicode=True),
    lambda text, _: text.replace(' "', " “").replace('" ', "” "),
]


@st.composite
def mangled(draw, message):
    text = draw(st.sampled_from(PREFIXES)) + message
    for escape in draw(st.lists(st.sampled_from(ESCAPES), max_size=3)):
        text = escape(text)
    return draw(st.sampled_from(LAYOUTS))(draw(st.sampled_from(PREFIXES)) + text, draw(st.integers(30, 140)))
