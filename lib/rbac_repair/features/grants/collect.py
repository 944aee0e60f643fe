"""File requests from the new part of this machine's audit log."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from rbac_repair.access.live import Cluster
from rbac_repair.access.server_flags import read_flags
from rbac_repair.changes.requests.filing import file_asks
from rbac_repair.changes.requests.pure.queue import tenant_of
from rbac_repair.changes.requests.pure.record import Ask
from rbac_repair.files.disk import PathLike
from rbac_repair.model.errors import InputError
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Report
from rbac_repair.model.request import Request
from rbac_repair.model.stored import read_record, record_text
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.proposer import need_of
from rbac_repair.usage.evidence import own_log_path
from rbac_repair.usage.log_tail import VERSION, Place, read_on
from rbac_repair.usage.pure.scanning import scan_lines
from rbac_repair.usage.pure.tally import Selection, Tally

_READING_SECONDS = 10.0
_PER_SUBJECT = 500
_PER_TENANT = 2000
_OVERALL = 50_000


def collect_requests(
    cluster: Cluster, flags_file: PathLike, place: str, source: str, *, exact: bool = False
) -> tuple[Report, str]:
    """The report, and the place to keep for the next run. That moves on only if filing succeeded.

    Reading takes a third of the connection's time at most; the next run goes on from there.
    """
    log = own_log_path(read_flags(flags_file))
    end = time.monotonic() + min(_READING_SECONDS, cluster.transport.seconds_left / 3)
    denials, reached = _Denials(f"refused in the audit log of {source}"), place
    for block, after in read_on(log, _place_in(place)):
        for request, times in _denials_in(block):
            denials.add(request, times)
        reached = record_text(after)
        if time.monotonic() > end:
            break
    report = file_asks(cluster, denials.asks.values(), exact=exact)
    return report, reached if report.ok else place


def _place_in(text: str) -> Place | None:
    # Losing the place only means that the live file is read again.
    with suppress(InputError):
        return read_record(text, Place, VERSION, "The saved position in the audit log")
    return None


def _denials_in(block: bytes) -> Iterator[tuple[Request, int]]:
    tally = Tally(Selection(refusals=True))
    scan_lines([block], tally)
    return ((event.request, times) for event, times in tally.events().items() if event.outcome == "denied")


class _Denials:
    """Distinct denials, of which no subject or tenant gets enough to push out the others or to fill memory."""

    def __init__(self, reason: str) -> None:
        self.asks: dict[tuple[Subject, Permission], Ask] = {}
        self._reason = reason
        self._per_subject: Counter[Subject] = Counter()
        self._per_tenant: Counter[Subject] = Counter()

    def add(self, request: Request, times: int) -> None:
        need = need_of(request, self._reason)
        subject, tenant = need.subject, tenant_of(need.subject)
        if known := self.asks.get(need[:2]):
            self.asks[need[:2]] = known._replace(times=known.times + times)
        elif (
            self._per_subject[subject] < _PER_SUBJECT
            and self._per_tenant[tenant] < _PER_TENANT
            and len(self.asks) < _OVERALL
        ):
            self.asks[need[:2]] = Ask(need, request.groups, times)
            self._per_subject[subject] += 1
            self._per_tenant[tenant] += 1
