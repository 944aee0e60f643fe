"""Who is at the terminal, and the line that syslog gets."""

from __future__ import annotations

import os
import pwd
import re
import socket
from contextlib import suppress
from pathlib import Path

from rbac_repair.files.machine import machine_root

_AUTHPRIV_WARNING = 10 << 3 | 4


def person() -> str:
    """Whoever called sudo, else whoever logged in, else the owner of this process."""
    name = os.environ.get("SUDO_USER", "")
    with suppress(OSError, ValueError, KeyError, OverflowError):
        name = name or pwd.getpwuid(int(Path("/proc/self/loginuid").read_text())).pw_name
    with suppress(KeyError):
        name = name or pwd.getpwuid(os.getuid()).pw_name
    return re.sub(r"[^\w.@-]", "-", name, flags=re.ASCII) or f"uid-{os.getuid()}"


def to_syslog(line: str) -> bool:
    """Whether syslog took the line. The standard library's ways to send one hide a failure."""
    message = f"<{_AUTHPRIV_WARNING}>rbac-repair[{os.getpid()}]: {line}\n".encode(errors="replace")
    for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
        with suppress(OSError), socket.socket(socket.AF_UNIX, kind) as log:
            log.settimeout(5)
            log.connect(str(machine_root() / "dev/log"))
            log.sendall(message)
            return True
    return False
