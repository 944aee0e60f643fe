"""The application for which a request was filed or a grant made."""

from __future__ import annotations

import msgspec


class Requester(msgspec.Struct, frozen=True):
    application: str
    provider: str
    """The endpoint that it asked, as `MODEL-UUID/APPLICATION:ENDPOINT`. Several models can share a cluster."""
    relation: int

    def __str__(self) -> str:
        return f"{self.application} (relation {self.relation})"
