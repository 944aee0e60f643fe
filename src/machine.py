"""Files on the unit's machine."""

from __future__ import annotations

import os
from pathlib import Path


def machine_root() -> Path:
    return Path(os.environ.get("RBAC_REPAIR_MACHINE_ROOT", "/"))


def replace_file(file: Path, text: str, mode: int) -> None:
    """No reader sees half of it, and none whom `mode` leaves out can open it meanwhile."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".draft")
    # Another user may own the folder, and must not lead root's write elsewhere by a link.
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
        os.fchmod(stream.fileno(), mode)
        stream.write(text.encode())
    draft.replace(file)
