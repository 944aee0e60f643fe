"""The recorded default roles, and backups."""

import base64
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lab
from rbac_repair import InputError, Policy, Request
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.changes.backups.pure import record as backup
from rbac_repair.model.objects import BUILT_IN_NODE_ROLE, make_role
from rbac_repair.model.permission import Permission, expand, uncovered
from rbac_repair.model.plan import Write
from rbac_repair.rbac.evaluation.default_roles import after_start


def permissions(version):
    policy = recorded_defaults(version).policy
    return {ref: expand(policy.rules(ref)) for ref in policy.objects}


@pytest.mark.parametrize("version", lab.VERSIONS)
def test_every_version_that_the_lab_runs_is_recorded(version):
    defaults = recorded_defaults(version)
    assert not defaults.uncertainty
    assert Permission("list", "", "secrets") in expand(defaults.policy.rules(BUILT_IN_NODE_ROLE))


@pytest.mark.parametrize(
    ("version", "neighbours"),
    [("1.19", ("1.18", "1.20")), ("1.27", ("1.25", "1.29")), ("1.9", ("1.17", "1.18"))],
)
def test_another_version_gets_exactly_what_its_neighbours_agree_on(version, neighbours):
    assert " and ".join(neighbours) in recorded_defaults(version).uncertainty
    agreed, (low, high) = permissions(version), map(permissions, neighbours)
    assert agreed.keys() == low.keys() & high.keys()
    for ref, held in agreed.items():
        assert not uncovered(held, low[ref]) | uncovered(held, high[ref])
        assert not uncovered(low[ref] & high[ref], held)


def test_a_newer_version_gets_the_newest_recorded_defaults_with_a_doubt():
    assert "at least those of 1.34" in recorded_defaults("1.35").uncertainty
    assert permissions("1.35") == permissions("1.34")


def test_the_roles_after_a_switch_are_aggregated():
    binding = {
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "jo"},
        "roleRef": {"kind": "ClusterRole", "name": "admin"},
        "subjects": [{"kind": "User", "name": "jo"}],
    }
    policy, request = Policy.from_objects([binding]), Request(user="jo", verb="list", resource="pods")
    assert not policy.allows(request)
    assert after_start(policy, recorded_defaults("1.34")).allows(request)


def secret_of(data):
    return {"kind": "Secret", "metadata": {"name": "rbac-repair-backup-1"}, "data": data}


def test_extending_a_backup_keeps_each_objects_first_state():
    first, second, third = (make_role("r", [Permission(verb, "", "pods")]) for verb in ("get", "list", "watch"))
    extended = backup.Backup().extended([Write(first, second)]).extended([Write(second, third)])
    [entry] = backup.read_backup(secret_of(extended.data())).entries
    assert entry.before == first
    assert entry.after == (backup.fingerprint(second), backup.fingerprint(third))


def test_a_backup_that_inflates_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(backup, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="larger than 1 MiB"):
        backup.read_backup(secret_of({backup.KEY: base64.b64encode(gzip.compress(b" " * (2 << 20))).decode()}))


@given(st.data())
def test_no_damage_to_a_backup_makes_its_reader_crash(data):
    sound = backup.Backup().extended([Write(make_role("r", [Permission("get", "", "pods")]), None)]).data()
    content = gzip.decompress(base64.b64decode(sound[backup.KEY]))
    start = data.draw(st.integers(0, len(content)))
    noise = data.draw(st.binary(max_size=4) | st.sampled_from([b"null", b"[]", b"{}", b"1"]))
    spoilt = content[:start] + noise + content[start + data.draw(st.integers(0, 12)) :]
    try:
        assert backup.read_backup(
            secret_of({backup.KEY: base64.b64encode(gzip.compress(spoilt)).decode()})
        ).version in (1, 2)
    except InputError as error:
        assert "rbac-repair-backup-1" in str(error)
