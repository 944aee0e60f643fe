"""How far a log has been read."""

from __future__ import annotations

from typing import Annotated

import msgspec

VERSION = 1


class Place(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    first_line: str
    """A digest. Unlike a name or an inode, it follows a file that is renamed, copied or compressed."""
    offset: Annotated[int, msgspec.Meta(ge=0, lt=1 << 60)]
    modified: float


BEFORE_ALL_FILES = Place(first_line="", offset=0, modified=0)
