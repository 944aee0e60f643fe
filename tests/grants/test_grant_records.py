import json
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbac_repair import InputError
from rbac_repair.changes.grants.pure.expiry import grant_findings, has_expired
from rbac_repair.changes.grants.pure.record import ANNOTATION, GrantRecord, parse_ttl, read_grant, recorded
from rbac_repair.model.stored import clipped
from stored_fuzz import mangled, stored_fixture

TIMER, ROLE, BINDING = stored_fixture("grant-v1.json")
TIMER["metadata"]["uid"] = BINDING["metadata"]["ownerReferences"][0]["uid"]
TIMER["status"] = {"startTime": json.loads(BINDING["metadata"]["annotations"][ANNOTATION])["granted_at"]}
END = datetime(2025, 3, 1, 10, 30, 1, tzinfo=timezone.utc)
BEFORE = END - timedelta(seconds=1)


def with_metadata(obj, **metadata):
    return {**obj, "metadata": obj["metadata"] | metadata}


def codes(objects, timers, moment=BEFORE):
    return [finding.code for finding in grant_findings(objects, timers, moment)]


def test_a_grant_of_format_1_ends_at_its_second_and_not_before():
    assert (has_expired(BINDING, BEFORE), has_expired(BINDING, END)) == (False, True)
    assert (codes([ROLE, BINDING], [TIMER]), codes([ROLE, BINDING], [TIMER], END)) == ([], ["overdue-grant"])


def test_a_timer_is_orphaned_either_way_but_an_unread_one_is_not_missing():
    owners = [*BINDING["metadata"]["ownerReferences"], {"uid": "keeps-it-alive"}]
    assert codes([BINDING], []) == codes([], [TIMER]) == ["orphaned-timer"]
    assert codes([with_metadata(BINDING, ownerReferences=owners)], [TIMER]) == ["orphaned-timer"]
    assert codes([BINDING], None) == []


@given(st.text(st.characters()), st.none() | st.datetimes(timezones=st.just(timezone.utc)))
def test_a_record_reads_back_as_written(reason, expires):
    record = GrantRecord(subject="jo", expires=expires, granted_at=END, granted_by="admin", reason=clipped(reason, 20))
    assert read_grant(json.loads(json.dumps(recorded(BINDING, record)))) == record


@given(mangled(BINDING["metadata"]["annotations"][ANNOTATION]))
def test_a_record_that_cannot_be_read_is_reported_and_never_counts_as_expired(text):
    binding = with_metadata(BINDING, annotations={ANNOTATION: text})
    found = codes([binding], [TIMER], END)
    try:
        read_grant(binding)
    except InputError:
        assert found in (["damaged-grant"], ["later-format"])
        assert not has_expired(binding, END)
    else:
        assert has_expired(binding, END) == ("overdue-grant" in found)


@pytest.mark.parametrize(("typed", "seconds"), [("30m", 1800), (" 1 hour ", 3600), ("1.5s", 2), (90, 90)])
def test_a_ttl_is_taken_as_people_type_it(typed, seconds):
    assert parse_ttl(typed) == seconds
