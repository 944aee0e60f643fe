"""The watcher's own thread: count what comes, and save it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rbac_repair.access.live import Cluster
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.features.watch.chores import Connect
from rbac_repair.features.watch.following import Follower
from rbac_repair.features.watch.inbox import STANDARD_INPUT, WEBHOOK, Inbox
from rbac_repair.features.watch.keeper import Keeper
from rbac_repair.features.watch.pure.intake import STOPPED, Intake, lose
from rbac_repair.features.watch.refusals import Refusals
from rbac_repair.files.disk import STDIN
from rbac_repair.files.pure.compression import DamagedError, peeked
from rbac_repair.files.streams import read_chunks
from rbac_repair.model.errors import ClusterError, InputError
from rbac_repair.model.report import Progress, Report
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.usage.pure.folding import listed_names
from rbac_repair.usage.pure.scanning import HEAD_BYTES

SAVE_EVERY = 60.0
_SAVE_NEWS_AFTER = 2.0
_EARLY_SAVES = 20
_EARLY_SAVE_EARNED_AFTER = 600.0
"""So that no client can have the record written more often for long, by asking for new things."""
_RETRY_SECONDS = 10.0
_SAVE_SECONDS = 20.0
_TURN_SECONDS = 0.3
_LOOK_FOR_LOGS_EVERY = 5.0

Logs = Callable[[], Sequence[Path]]
"""The files to follow now. Raises InputError with a clause if that cannot be said."""


class Recorder:
    def __init__(self, cluster: Cluster, name: str, logs: Logs, inbox: Inbox, refusals: Refusals) -> None:
        self.keeper = Keeper(cluster, name)
        self.intake = Intake(self.keeper.uses)
        self._logs, self._inbox, self._refusals = logs, inbox, refusals
        self._followers: dict[Path, Follower] = {}
        self._faults: dict[str, str] = {}
        self._next_look = 0.0
        self.read_rules(cluster)
        # Files are read on from where the record says. What was sent meanwhile cannot be had again.
        if source := self.keeper.head.inputs.get(STANDARD_INPUT):
            source.break_cause = STOPPED

    def read_rules(self, cluster: Cluster) -> Report:
        """Any thread may call this."""
        names, defaults = listed_names(cluster.read_policy()), recorded_defaults(cluster.read_version()).policy
        self._rules: tuple[frozenset[str], Policy] = names, defaults
        return Report()

    def note_restart(self) -> None:
        """For a watcher that listens. A batch that is sent again may be older than the last that was saved."""
        if (source := self.keeper.head.inputs.get(WEBHOOK)) and source.timeline.logged:
            lose(source, STOPPED)

    def turn(self, *, at_once: bool = False) -> bool:
        """Count for a moment. Returns whether more is waiting."""
        self.intake.judge_by(*self._rules)
        self._look_for_logs()
        for follower in self._followers.values():
            follower.read_on(self.intake, _TURN_SECONDS, at_once=at_once)
        end = time.monotonic() + _TURN_SECONDS
        for name, batch in self._inbox.batches():
            source = self.keeper.input(name)
            is_other = self.intake.take(source, batch, sent=name == WEBHOOK) and not source.timeline.logged
            self._faults[name] = f"finds no audit event with a time in what comes by {name}" if is_other else ""
            if time.monotonic() > end:
                break
        for name, cause in self._inbox.losses().items():
            lose(self.keeper.input(name), cause)
        self.keeper.uses.settle()
        self._refusals.add(self.intake.refused)
        self.intake.refused.clear()
        head = self.keeper.head
        head.faults = list(filter(None, (*self._faults.values(), *(each.fault for each in self._followers.values()))))
        head.behind = any(each.is_behind for each in self._followers.values())
        head.guards = self._refusals.is_guarding and not head.faults
        return head.behind or bool(self._inbox)

    def read_standard_input(self) -> None:
        """To its end, in any layout. The writer waits for us."""
        self.intake.judge_by(*self._rules)
        source = self.keeper.input(STANDARD_INPUT)
        try:
            has_other_text = self.intake.take_all(source, *peeked(read_chunks(STDIN), HEAD_BYTES))
        except DamagedError:
            lose(source, "the compressed log was damaged")
            return
        if has_other_text and not self.intake.events:
            raise InputError("Standard input holds no audit event. Give the API server's JSON audit log, or an export.")

    def unfinished_logs(self) -> list[Path]:
        """Those whose last line is taken to be still in the writing."""
        return [path for path, each in self._followers.items() if each.ends_in_mid_line]

    def close(self) -> None:
        for follower in self._followers.values():
            follower.close()

    def _look_for_logs(self) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LOOK_FOR_LOGS_EVERY
        try:
            paths, self._faults[""] = self._logs(), ""
        except InputError as error:
            self._faults[""] = str(error)
            return
        for path in self._followers.keys() - paths:
            self._followers.pop(path).close()
        for path in set(paths) - self._followers.keys():
            self._followers[path] = Follower(path, self.keeper.input(str(path)))


class Saving:
    """Once a minute; sooner while there is news, since a person may be waiting for it."""

    def __init__(self, recorder: Recorder, connect: Connect, log: Progress) -> None:
        self.saved_at = time.time()
        self._keeper, self._connect, self._log = recorder.keeper, connect, log
        self._tried = time.monotonic() - SAVE_EVERY
        self._early = float(_EARLY_SAVES)
        self._stored: object = None
        self._failure = ""

    def if_due(self) -> None:
        waited = time.monotonic() - self._tried
        is_early = waited >= _SAVE_NEWS_AFTER and self._early >= 1 and self._news != self._stored
        if waited >= _RETRY_SECONDS if self._failure else waited >= SAVE_EVERY or is_early:
            self._early = min(self._early + waited / _EARLY_SAVE_EARNED_AFTER - (waited < SAVE_EVERY), _EARLY_SAVES)
            try:
                self.now()
            except ClusterError as error:
                if str(error) != self._failure:
                    self._log(f"The record of use is not saved, and is kept in memory until it can be. {error}")
                self._failure, self._early = str(error), max(self._early, 0)

    def now(self) -> None:
        try:
            with self._connect(_SAVE_SECONDS) as cluster:
                self._keeper.save(cluster)
        finally:
            self._tried = time.monotonic()
        if self._failure:
            self._log("The record of use is saved again.")
        self._stored, self._failure, self.saved_at = self._news, "", time.time()

    @property
    def _news(self) -> object:
        head = self._keeper.head
        inputs = [(len(each.holes()), len(each.timeline.renewals)) for each in head.inputs.values()]
        return self._keeper.uses.added, head.faults, head.behind, head.guards, inputs
