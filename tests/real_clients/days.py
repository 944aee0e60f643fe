"""The two days on which all clients work at once."""

import concurrent.futures
import contextlib
import time
from typing import NamedTuple

from real_clients.client import HOME, UnfinishedError
from real_clients.refusals import in_words

# The second shift repeats the first in kind, as the later part of a settled record does.
_FIRST_DAY = ("amber", "birch")
_SECOND_DAY = ("cedar", "dune")
# Events and last status updates are written a moment after the work shows as done.
_AFTERMATH_SECONDS = 2


class Outcome(NamedTuple):
    refused: list
    """Each distinct request that the authorizer refused, in words."""
    unfinished: str
    """Why the work did not get done, or nothing if it did."""


class SecondDay(NamedTuple):
    same_work: Outcome
    rare: dict
    """An Outcome for the label of each rare event."""


@contextlib.contextmanager
def prepared(cluster, kinds):
    cluster.add_namespace(HOME)
    with contextlib.ExitStack() as cleanup:
        clients = [kind(cluster) for kind in kinds]
        for client in clients:
            cleanup.callback(client.stop)
            client.prepare()
        yield clients


def first_day(clients):
    """Work that fails with full access is a fault of the trial, and raises."""
    for client in clients:
        client.start()
    for word in _FIRST_DAY:
        for client, why in zip(clients, _shift(clients, word), strict=True):
            if why:
                raise RuntimeError(f"{client.name} failed on the first day: {why}")


def second_day(clients, since, with_rare_events):
    """Restart the clients, and return a SecondDay for each name. Refusals count from the log's mark `since`."""
    for client in clients:
        client.stop()
        client.start()
    shifts = [_shift(clients, word) for word in _SECOND_DAY]
    events = _together(clients, lambda client: _rare_events(client) if client in with_rare_events else {})
    return {
        client.name: _judged(client, (since, next(filter(None, reasons), "")), rare)
        for client, rare, *reasons in zip(clients, events, *shifts, strict=True)
    }


def _shift(clients, word):
    return _together(clients, lambda client: _attempt(lambda: client.work(word)))


def _rare_events(client):
    return {label: (client.cluster.mark(), _attempt(event)) for label, event in client.rare_events().items()}


def _attempt(work):
    try:
        work()
    except UnfinishedError as error:
        return str(error)
    finally:
        time.sleep(_AFTERMATH_SECONDS)
    return ""


def _together(clients, job):
    with concurrent.futures.ThreadPoolExecutor(len(clients)) as pool:
        return list(pool.map(job, clients))


def _judged(client, same_work, rare):
    """A part of the day is (its start in the log, why it was unfinished), and lasts until the next one starts."""
    parts = [same_work, *rare.values()]
    ends = [start for start, _ in parts[1:]] + [float("inf")]
    refusals = [
        (same_work[0] if client.retries and _is_routine(permission) else place, permission)
        for place, permission in client.cluster.refusals.of(client.user)
        if place >= same_work[0]
    ]
    outcomes, earlier = [], set()
    for (start, why), end in zip(parts, ends, strict=True):
        refused = {in_words(permission) for place, permission in refusals if start <= place < end}
        outcomes.append(Outcome(sorted(refused - earlier), why))
        if client.retries:
            earlier |= refused
    return SecondDay(outcomes[0], dict(zip(rare, outcomes[1:], strict=True)))


def _is_routine(permission):
    """A program renews its Lease and goes over the shifts' objects again, also while a rare event lasts."""
    return permission.namespace == HOME or permission.namespace.endswith((*_FIRST_DAY, *_SECOND_DAY))
