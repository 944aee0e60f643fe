"""From events to the rows and the times of the record of use."""

import random
import time
from collections import Counter

import pytest

from audit_samples import APP, allowed, event, heartbeat, hours_ago, line, lines, read, ticks, write_log
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.features.watch.pure.intake import Intake, lose, shorten
from rbac_repair.model.api_servers import ApiServers
from rbac_repair.model.permission import MANY
from rbac_repair.usage.pure import uses as limits
from rbac_repair.usage.pure.coverage import LogCoverage
from rbac_repair.usage.pure.sheet import Input
from rbac_repair.usage.pure.uses import ANYONE, Uses

PODS = "/api/v1/namespaces/web/pods"


def taken(*batches, kept=(), sent=False):
    intake, source = Intake(Uses()), Input()
    intake.judge_by(frozenset(kept), recorded_defaults("1.34").policy)
    for batch in batches:
        intake.take(source, (line({"items": batch}) if sent else lines(batch)).encode(), sent=sent)
    intake.uses.settle()
    return intake, source


def counted(intake):
    return Counter({each: use.count for each, use in intake.uses.rows.items()})


def at(hours, each):
    return {**each, "stageTimestamp": hours_ago(hours)}


@pytest.mark.parametrize("seed", range(20))
def test_any_batches_count_as_the_whole_log_does(seed, tmp_path):
    chance, events = random.Random(seed), []
    for _ in range(300):
        user, name = chance.choice([APP, "jo", "system:node:n1"]), f"object-{chance.randrange(chance.choice([3, 40]))}"
        resource, verb = chance.choice(["pods", "configmaps", "secrets"]), chance.choice(["get", "patch", "watch"])
        path = f"/api/v1/namespaces/{chance.choice('ab')}/{resource}"
        uri = f"{path}?fieldSelector=metadata.name%3D{name}" if verb == "watch" else f"{path}/{name}"
        refused = event(user, verb, uri, message=f'{resource} "{name}" is forbidden')
        events.append(refused if resource == "secrets" else allowed(user, verb, uri))
        if verb == "watch" and resource != "secrets":
            events.append(allowed(user, verb, uri, stage="ResponseStarted"))
    size = chance.choice([1, 7, 1000])
    batches = (events[start : start + size] for start in range(0, len(events), size))
    intake, _ = taken(*batches, kept=["object-1"], sent=seed % 2)
    assert counted(intake) == read(write_log(tmp_path, events), kept_names=frozenset(["object-1"]))[0]


def test_a_row_has_its_first_and_last_time_in_whatever_order_events_come():
    intake, _ = taken([at(hours, allowed(APP, "list", PODS)) for hours in (5, 30, 2, 9, 91 * 24)])
    [use] = intake.uses.rows.values()
    assert [round((time.time() - each) / 3600) for each in (use.first, use.last)] == [30, 2]
    assert use.count == 4
    intake.uses.expire(use.last + 91 * 86400)
    assert not intake.uses.rows


def test_the_control_plane_takes_no_row_for_each_namespace():
    collector = "system:serviceaccount:kube-system:namespace-controller"
    events = [allowed(who, "list", f"/api/v1/namespaces/ci-{n}/pods") for who in (collector, APP) for n in range(30)]
    places = Counter((each.request.user, each.request.namespace == MANY) for each in taken(events)[0].uses.rows)
    assert places == {(collector, True): 1, (APP, False): 30}


def test_a_tenant_that_floods_the_record_loses_only_its_own_oldest_rows(monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 200)
    quiet = [at(48, allowed(f"user-{n}", "list", PODS)) for n in range(50)]
    flood = [at(1 - n / 2000, event(f"system:serviceaccount:noisy:a{n % 99}", "get", f"/x{n}")) for n in range(2000)]
    uses = taken(quiet, flood)[0].uses
    assert len(uses.rows) <= 200
    assert sum(each.request.user.startswith("user-") for each in uses.rows) == 50
    assert any(each.request.path == "/x1999" for each in uses.rows)
    assert uses.cut_users
    assert all(":noisy:" in user for user in uses.cut_users)


def test_users_too_many_to_name_are_cut_as_anyone(monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 100)
    uses = taken([allowed(f"user-{n}", "list", PODS) for n in range(1000)])[0].uses
    assert ANYONE in uses.cut_users
    assert len(uses.cut_users) < 510


def test_a_gap_of_a_second_ends_the_evidence_before_it():
    _, source = taken(ticks(30, 5))
    lose(source, "events came too fast")
    source.timeline.add(taken(ticks(5, 0))[1].timeline.logged)
    [gap] = LogCoverage([source.timeline], ApiServers()).gaps(26 * 3600)
    assert gap.code == "short-log"
    assert "because events came too fast" in gap.as_stop().fix


def test_missing_renewals_are_a_gap_until_they_arrive():
    beats = [at((600 - 10 * n) / 3600, heartbeat("apiserver-a")) for n in range(30)]
    assert len(taken(beats[:10], beats[14:], sent=True)[1].holes()) == 1
    assert not taken(beats[:10], beats[14:], beats[10:14], sent=True)[1].holes()
    assert not taken(beats[:10], beats[14:])[1].holes(), "A server that is down loses nothing from its file."


def test_an_event_that_is_cut_off_is_a_gap_and_other_text_is_none():
    intake, source = taken()
    intake.take(source, f"I0101 starting the server\n{lines(ticks(1))}".encode())
    assert not source.holes()
    intake.take(source, (line(allowed(APP, "list", PODS))[:120] + "\n" + lines(ticks(1))).encode())
    assert [each.cause for each in source.holes()] == ["some events were cut off or corrupt"]


def test_times_in_the_future_or_beyond_90_days_show_nothing():
    _, source = taken(ticks(-48, -72), ticks(2400, 2390), ticks(2, 1))
    shorten(source)
    assert [span.seconds for span in source.timeline.logged] == [pytest.approx(3600, abs=2)]
