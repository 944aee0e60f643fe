"""A user's template file: comments at its top say how to recognise the component."""

from __future__ import annotations

import re

from rbac_repair.model.component import Component
from rbac_repair.model.errors import InputError

_FORMAT = "1"
_TOP = re.compile(r"(?:[ \t]*(?:#.*|---[ \t\r]*|\r)?(?:\n|$))*")
_FIELD = re.compile(r"^[ \t]*#[ \t]*(images?|format)[ \t]*:(.*)", re.IGNORECASE | re.MULTILINE)


def parse_component(file_name: str, text: str) -> Component:
    """The component that the file is named after."""
    top = _TOP.match(text)
    fields = [(key.lower(), value.strip()) for key, value in _FIELD.findall(top[0] if top else "")]
    if any(key == "format" and value != _FORMAT for key, value in fields):
        raise InputError(f"Template {file_name} is not in format {_FORMAT}. Upgrade rbac-repair.")
    images = [value for key, value in fields if key != "format"]
    if not images:
        raise InputError(f"Template {file_name} must start with a line such as: # images: acme/agent")
    try:
        return Component(name=file_name.partition(".")[0].lower(), images=images, template=text)
    except InputError as error:
        raise InputError(f"Template {file_name}: {error}") from None
