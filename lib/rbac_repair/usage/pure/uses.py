"""Who asked what, how often, and first and last when, in bounded memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeVar

import msgspec

from rbac_repair.model.permission import MANY, MOST_NAMES
from rbac_repair.model.request import Request
from rbac_repair.model.subject import ACCOUNT_PREFIX, NODE_PREFIX
from rbac_repair.usage.pure.event import AuditEvent

KEPT_SECONDS = 90 * 86400
MOST_ROWS = 150_000
MOST_ROWS_EACH = 10_000
ANYONE = ""
"""In `cut_users`, it stands for users who are too many to name."""
_MOST_CUT_USERS = 500
_LONGEST_USER = 400
_ROW_CHARACTERS = 150
_Key = TypeVar("_Key")


class Use(msgspec.Struct, gc=False):
    """Times are seconds since 1970."""

    first: int
    last: int
    finished: int = 0
    started: int = 0
    """A watch is logged when it starts and when it ends, and counts once."""
    one_of_few: bool = False
    """Whether it gives way to its `family` when there are many like it."""
    sheet: int = -1
    """Where it was last stored."""
    changed: bool = True
    gone: bool = False
    kin: int = 0
    """For one of few, the hash of its family. That takes far less memory, and a collision only folds sooner."""

    @property
    def count(self) -> int:
        return max(self.finished, self.started)

    def add(self, other: Use) -> None:
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.finished += other.finished
        self.started += other.started
        self.changed = True


def family(event: AuditEvent) -> AuditEvent:
    """The event as `fold_url` leaves it."""
    request = event.request
    name = request.name and MANY
    of_kubelet = request.user.startswith(NODE_PREFIX) and all(each.user == request.user for each in event.implied)
    namespace = MANY if of_kubelet and request.namespace else request.namespace
    implied = event.implied and tuple(
        _moved(each, namespace, name) if _target(each) == _target(request) else each for each in event.implied
    )
    return AuditEvent(_moved(request, namespace, name), event.outcome, event.on_node, implied, *event[4:])


def _target(request: Request) -> tuple[str, str, str]:
    return request.resource, request.namespace, request.name


def _moved(request: Request, namespace: str, name: str) -> Request:
    """`dataclasses.replace` takes three times as long."""
    return Request(
        user=request.user,
        groups=request.groups,
        verb=request.verb,
        group=request.group,
        resource=request.resource,
        subresource=request.subresource,
        namespace=namespace,
        name=name,
        path=request.path,
    )


class Uses:
    """When it is full, those who have the most rows lose the ones that they used longest ago."""

    def __init__(
        self, rows: Mapping[AuditEvent, Use] | None = None, cut_users: Mapping[str, int] | None = None
    ) -> None:
        self.rows: dict[AuditEvent, Use] = {}
        self.cut_users = dict(cut_users or {})
        """Of each, only the requests that it has made since this time are sure to be among the rows."""
        self.room = MOST_ROWS
        self._names: Counter[int] = Counter()
        self._folded: set[int] = set()
        self._weights: Counter[str] = Counter()
        self._weight = 0
        for event, use in (rows or {}).items():
            use.kin = hash(family(event)) if use.one_of_few else 0
            self._insert(event, use)
        self.added = 0
        """How many rows were new."""

    def row(self, event: AuditEvent, time: int, *, foldable: bool = False) -> tuple[AuditEvent, Use]:
        """The row in which the event counts. With `foldable`, no rule lists its name."""
        wide = family(event) if foldable else event
        if use := self.rows.get(wide):
            if use.one_of_few and not foldable:
                _change(self._names, use.kin, -1)
                use.one_of_few = False
            return wide, use
        if foldable and (use := self.rows.get(event)):
            return event, use
        kin = hash(wide) if foldable else 0
        if foldable and (self._names[kin] >= MOST_NAMES or wide == event):
            event, foldable = wide, False
            self._folded.add(kin)
        if self._weight >= self.room or self._weights[event.request.user] >= MOST_ROWS_EACH:
            self.trim()
        self.added += 1
        self._insert(event, use := Use(time, time, one_of_few=foldable, kin=kin))
        return event, use

    def include(self, event: AuditEvent, count: int, first: int, last: int) -> None:
        """Add what was counted elsewhere, and may have been counted here too."""
        _, use = self.row(event, first)
        use.add(Use(first, last, max(count - use.count, 0)))

    def settle(self) -> None:
        """Move the counts of single names into the families that have been folded since the last call."""
        rows = self.rows.items() if self._folded else ()
        for event in [each for each, use in rows if use.one_of_few and use.kin in self._folded]:
            if use := self.rows.get(family(event)):
                use.add(self._remove(event))
        self._folded.clear()

    def expire(self, time: int) -> None:
        oldest = time - KEPT_SECONDS
        for event in [each for each, use in self.rows.items() if use.last < oldest]:
            self._remove(event)
        self.cut_users = {user: since for user, since in self.cut_users.items() if since >= oldest}

    def trim(self) -> None:
        """Make a tenth of the room free."""
        self.settle()
        shares = {user: min(weight, MOST_ROWS_EACH * 9 // 10) for user, weight in self._weights.items()}
        shares = dict(_fair_shares(shares, self.room * 9 // 10))
        over = [
            pair for pair in self.rows.items() if shares[pair[0].request.user] < self._weights[pair[0].request.user]
        ]
        for event, use in sorted(over, key=lambda pair: pair[1].last):
            user = event.request.user
            if self._weights[user] > shares[user]:
                self._remove(event)
                self.cut(user, use.last)

    def cut(self, user: str, time: int) -> None:
        """Note that a request which the user made at that time is not among the rows."""
        has_room = user in self.cut_users or (len(self.cut_users) < _MOST_CUT_USERS and len(user) < _LONGEST_USER)
        name = user if has_room else ANYONE
        self.cut_users[name] = max(time, self.cut_users.get(name, 0))

    def _insert(self, event: AuditEvent, use: Use) -> None:
        self.rows[event] = use
        self._weigh(event, use, 1)

    def _remove(self, event: AuditEvent) -> Use:
        use = self.rows.pop(event)
        use.gone = True
        self._weigh(event, use, -1)
        return use

    def _weigh(self, event: AuditEvent, use: Use, sign: int) -> None:
        request = event.request
        parts = request.verb, request.group, request.resource, request.subresource, request.namespace, request.name
        weight = sign * (1 + len(event.implied) + (sum(map(len, parts)) + len(request.path)) // _ROW_CHARACTERS)
        self._weight += weight
        _change(self._weights, request.user, weight)
        if use.one_of_few:
            _change(self._names, use.kin, sign)


def _change(counts: Counter[_Key], key: _Key, by: int) -> None:
    counts[key] += by
    if counts[key] <= 0:
        del counts[key]


def _fair_shares(wanted: Mapping[str, int], room: int) -> Iterator[tuple[str, int]]:
    """Whoever owns a namespace can make any number of service accounts in it, so those share one share."""
    tenants: dict[str, dict[str, int]] = defaultdict(dict)
    for user, weight in wanted.items():
        tenants[user.rpartition(":")[0] if user.startswith(ACCOUNT_PREFIX) else user][user] = weight
    for tenant, share in _levelled({name: sum(users.values()) for name, users in tenants.items()}, room):
        yield from _levelled(tenants[tenant], share)


def _levelled(wanted: Mapping[str, int], room: int) -> Iterator[tuple[str, int]]:
    for done, name in enumerate(sorted(wanted, key=wanted.__getitem__)):
        share = min(wanted[name], room // (len(wanted) - done))
        room -= share
        yield name, share
