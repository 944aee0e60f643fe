"""The record of use as it is stored in a real cluster."""

import contextlib
import gzip
import json
import random
from datetime import datetime, timezone
from pathlib import Path

import pytest

import rbac_repair
from audit_samples import APP, allowed, hours_ago, lines, ticks, write_log
from rbac_repair.features.watch import keeper
from rbac_repair.features.watch.pure.intake import Intake
from rbac_repair.usage import cluster_record
from rbac_repair.usage.pure.sheet import MOST_SHEETS
from scenes import codes, command
from watching import QUIET, counts, gaps, record_once, stored

MAPS = "/api/v1/namespaces/kube-system/configmaps"
FIXTURE = Path(__file__).parents[1] / "fixtures/formats/usage-v1.json"


def asks(*resources, user=APP):
    return [allowed(user, "list", f"/api/v1/namespaces/web/{each}", stageTimestamp=hours_ago(0)) for each in resources]


def append(log, events):
    with log.open("a") as file:
        file.write(lines(events))


def sheets(plane):
    return plane.api.get(f"{MAPS}?labelSelector=rbac-repair/purpose%3Dusage")["items"]


def test_each_event_counts_once_across_runs_and_rotation(plane, tmp_path):
    write_log(tmp_path, [*ticks(3, 2), *asks("pods")], "audit.log.1")
    log = write_log(tmp_path, [*ticks(2, 0), *asks("pods", "services")])
    for _ in range(2):
        assert record_once(plane, audit_log=log).ok
        assert counts(plane, APP) == {"pods": 2, "services": 1}
    append(log, asks("pods"))
    (tmp_path / "audit-2.log.gz").write_bytes(gzip.compress(log.read_bytes()))
    write_log(tmp_path, asks("secrets"))
    mark = plane.mark()
    record_once(plane, audit_log=log)
    assert counts(plane, APP) == {"pods": 3, "services": 1, "secrets": 1}
    assert not gaps(plane)
    assert [each[:2] for each in plane.writes_since(mark)] == [("update", "configmaps")]


@pytest.mark.parametrize("start", [0, 1 / 6])
def test_a_log_that_is_rotated_away_unread_is_a_gap_whenever_the_next_starts(plane, tmp_path, start):
    record_once(plane, audit_log=write_log(tmp_path, ticks(30, 0)))
    report = record_once(plane, audit_log=write_log(tmp_path, [*ticks(start, 0), *asks("pods")]))
    assert gaps(plane) == ["a part of the audit log was rotated away before it was read"]
    assert codes(report, "warning") == {"incomplete"}


def test_the_parts_of_several_watchers_add_up(plane, tmp_path):
    for name in ("one", "Two.Example.com"):
        record_once(plane, name, audit_log=write_log(tmp_path, asks("pods", name[:3].lower()), f"{name}.log"))
    assert counts(plane, APP) == {"pods": 2, "one": 1, "two": 1}
    assert {each.name for each in stored(plane).watchers} == {"one", "Two.Example.com"}


class KilledError(Exception):
    pass


@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.matrix) for each in range(1, 6))])
def test_whichever_write_is_the_last_nothing_is_lost(plane, tmp_path, monkeypatch, seed):
    chance, log, expected = random.Random(seed), write_log(tmp_path, ticks(1)), {}
    monkeypatch.setattr(keeper, "SHEET_ROWS", 20)
    perform, left = keeper.perform, 0

    def dying(*arguments):
        nonlocal left
        if (left := left - 1) < 0:
            raise KilledError
        return perform(*arguments)

    monkeypatch.setattr(keeper, "perform", dying)
    for _ in range(8):
        resources = [f"r{chance.randrange(90)}" for _ in range(chance.choice([3, 60]))]
        append(log, asks(*resources))
        for each in resources:
            expected[each] = expected.get(each, 0) + 1
        left = chance.randrange(4)
        with contextlib.suppress(KilledError):
            record_once(plane, audit_log=log)
        assert not (record := stored(plane)) or not record.watchers[0].inputs or not record.findings
    left = 99
    record_once(plane, audit_log=log)
    found = counts(plane, APP)
    assert found.keys() == expected.keys()
    assert all(found[each] >= count for each, count in expected.items())
    assert 1 < len(sheets(plane)) < MOST_SHEETS


@pytest.fixture
def kept(plane, monkeypatch):
    """A keeper with three sheets, and a function that counts and saves."""
    monkeypatch.setattr(keeper, "SHEET_ROWS", 10)
    with rbac_repair.connect(plane.kubeconfig) as cluster:
        own = keeper.Keeper(cluster, "lab")

        def save(events):
            Intake(own.uses).take(own.input("log"), lines(events).encode())
            own.save(cluster)

        save(asks(*(f"r{number}" for number in range(25))))
        yield save


def test_a_save_is_one_write_however_many_sheets_there_are(plane, kept):
    mark = plane.mark()
    for number in range(20):
        kept(asks(f"r{number}", f"r{24 - number}"))
    assert len(plane.writes_since(mark)) == 20
    assert len(sheets(plane)) <= 4
    assert counts(plane, APP).total() == 65


def test_names_that_were_stored_singly_do_not_count_twice_once_folded(plane, kept):
    for number in range(15):
        kept([allowed(APP, "get", f"/api/v1/namespaces/web/pods/pod-{number}")])
        assert counts(plane, APP)["pods"] == number + 1


@pytest.mark.parametrize("harm", ["delete", "garble"])
def test_a_lost_sheet_is_no_absence_and_its_watcher_writes_it_again(plane, kept, harm):
    path = f"{MAPS}/rbac-repair-usage-lab-0"
    plane.api.delete(path) if harm == "delete" else plane.api.patch(path, {"binaryData": {"requests.json.gz": "AAAA"}})
    assert [each.code for each in stored(plane).findings] == ["incomplete"]
    kept([])
    assert (stored(plane).findings, len(counts(plane, APP))) == ([], 25)


def test_a_sheet_lost_while_no_watcher_ran_is_a_gap_over_all_its_time(plane, kept, tmp_path):
    plane.api.delete(f"{MAPS}/rbac-repair-usage-lab-0")
    record_once(plane, audit_log=write_log(tmp_path, ticks(1)))
    assert (stored(plane).findings, gaps(plane)) == ([], ["a part of the record was deleted or damaged"])


def test_rows_that_do_not_compress_are_spread_and_then_cut(plane, kept, monkeypatch):
    monkeypatch.setattr(keeper, "_SHEET_BYTES", 3000)
    chance = random.Random(1)
    kept([allowed("noisy", "get", f"/{chance.randbytes(300).hex()}") for _ in range(200)])
    record = stored(plane)
    assert (record.findings, list(record.cut_users), len(counts(plane, APP))) == ([], ["noisy"], 25)


def test_of_two_watchers_with_one_name_the_earlier_stops(plane, kept, tmp_path):
    record_once(plane, audit_log=write_log(tmp_path, asks("pods")))
    with pytest.raises(rbac_repair.InputError, match="another has started under the name lab"):
        kept(asks("secrets"))
    assert len(counts(plane, APP)) == 26


def test_a_later_format_is_left_alone_and_is_no_evidence(plane, tmp_path):
    record_once(plane)
    plane.api.patch(f"{MAPS}/rbac-repair-usage-lab-0", {"data": {"watcher.json": '{"version": 99}'}})
    assert [each.code for each in stored(plane).findings] == ["unread"]
    with pytest.raises(rbac_repair.InputError, match="needs a newer rbac-repair"):
        record_once(plane)


def test_format_1_opens_whole(plane, monkeypatch):
    plane.apply(json.loads(FIXTURE.read_text()))
    monkeypatch.setattr(cluster_record, "now", lambda: datetime(2027, 1, 2, tzinfo=timezone.utc))
    record = stored(plane)
    rows = {(each.request.user, each.request.verb, each.outcome): count for each, count in record.events.items()}
    assert rows == {
        (APP, "list", "allowed"): 2,
        ("jo", "get", "denied"): 1,
        ("system:apiserver", "update", "allowed"): 2,
    }
    assert [each.verb for event in record.events for each in event.implied] == ["impersonate"]
    assert (record.findings, record.cut_users, len(record.timelines[0].holes)) == ([], {"noisy": 1798700000}, 2)
    assert record.watchers[0].inputs["the webhook"].place.offset == 7


def test_the_record_of_a_watcher_that_has_long_gone_is_deleted(plane, tmp_path):
    record_once(plane, "gone")
    head = json.loads(sheets(plane)[0]["data"]["watcher.json"]) | {"saved": hours_ago(91 * 24)}
    plane.api.patch(f"{MAPS}/rbac-repair-usage-gone-0", {"data": {"watcher.json": json.dumps(head)}})
    assert stored(plane) is None
    record_once(plane, report_only=False)
    assert [each["metadata"]["name"] for each in sheets(plane)] == ["rbac-repair-usage-lab-0"]


def test_standard_input_is_read_to_its_end_and_what_it_skips_is_a_gap(plane):
    for events in (ticks(3, 2), ticks(2.5, 1), [*ticks(5 / 6, 0), *asks("pods")]):
        words = "watch", "--audit-log", "-", "--name", "piped", *QUIET, *(["--once"] if len(events) > 7 else [])
        done = command(*words, kubeconfig=plane.kubeconfig, stdin=None, input=lines(events))
        assert done.returncode == 0, done.stderr
    assert (counts(plane, APP), gaps(plane)) == ({"pods": 1}, ["the watcher was not running"])


@pytest.mark.parametrize(("text", "cause"), [(None, "cannot read"), ("hello\n", "finds no audit event")])
def test_a_log_that_gives_nothing_is_an_error(plane, tmp_path, text, cause):
    if text:
        (tmp_path / "audit.log").write_text(text)
    [finding] = record_once(plane, audit_log=tmp_path / "audit.log").findings
    assert (finding.severity, cause in finding.message) == ("error", True)


def test_a_last_line_with_no_end_is_named_and_counts_once_it_has_one(plane, tmp_path):
    (log := tmp_path / "audit.log").write_text(lines(asks("pods", "services")).rstrip())
    assert (codes(record_once(plane, audit_log=log), "warning"), counts(plane, APP)) == ({"skipped"}, {"pods": 1})
    log.write_text(f"{log.read_text()}\n")
    assert (record_once(plane, audit_log=log).findings, counts(plane, APP).total()) == ((), 2)
