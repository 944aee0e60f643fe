"""What the units tell one another."""

from __future__ import annotations

import secrets
from collections.abc import Callable

import ops

ENDPOINT = "peers"
_WAKE = "wake"
_OLD_KEYS = ("log", "log-digest")


class Peers(ops.Object):
    _stored = ops.StoredState()  # type: ignore[no-untyped-call]

    def __init__(self, charm: ops.CharmBase) -> None:
        super().__init__(charm, ENDPOINT)
        self._stored.set_default(answered="", memory="", switch="")

    def wake(self) -> None:
        """Have every other unit look at the cluster again. Juju fires no hook on them for what happens here."""
        if relation := self.model.get_relation(ENDPOINT):
            relation.data[self.model.unit][_WAKE] = secrets.token_hex(8)

    def take_news(self) -> bool:
        """Whether another unit has called `wake` since this was last asked."""
        relation = self.model.get_relation(ENDPOINT)
        calls = [(unit.name, relation.data[unit].get(_WAKE, "")) for unit in relation.units] if relation else []
        news = repr(sorted(calls))
        answered, self._stored.answered = self._stored.answered, news
        return bool(news != answered)

    def take_switch(self, switch: str) -> bool:
        """Whether the answer on the switch to RBAC differs from this unit's last."""
        before, self._stored.switch = self._stored.switch, switch
        return bool(switch != before)

    def give_up_memory(self, keep: Callable[[str], bool]) -> None:
        """Earlier revisions remembered the audit log here, and shared a summary. `keep` says whether it took that."""
        if self._stored.memory and keep(str(self._stored.memory)):
            self._stored.memory = ""
        if relation := self.model.get_relation(ENDPOINT):
            relation.data[self.model.unit].update(dict.fromkeys(_OLD_KEYS, ""))
