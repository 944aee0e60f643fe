"""A subject that wrote roles needs what they hold."""

import json

from audit_samples import allowed, write_log
from rbac_repair import audit, load_snapshot
from rbac_repair.usage.pure.scanning import PARSED_IN_FULL
from scenes import RBAC, role

PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}


def creates(name):
    event = allowed("ci", "create", f"{RBAC}/clusterroles", code=201)
    event["objectRef"]["name"] = name
    return event


def test_audit_all_includes_what_written_roles_hold_or_says_that_it_does_not(tmp_path):
    # Enough lines for the reader to reach its fast path, which does not look at objectRef.
    filler = [allowed("ci", "get", "/version")] * PARSED_IN_FULL * 3
    log = write_log(tmp_path, [*filler, creates("reader"), creates("gone")])
    (tmp_path / "policy.json").write_text(json.dumps(role("reader", PODS)))

    def ask(source):
        report = audit(log, source, users="ci", all_requests=True, allow_risky=True)
        notes = {each.severity: each.details["objects"] for each in report.findings if each.code == "escalation"}
        return "get pods" in report.rows[0]["grant"], notes

    assert ask(None) == (False, {"warning": ["ClusterRole gone", "ClusterRole reader"]})
    assert ask(load_snapshot(tmp_path / "policy.json")) == (
        True,
        {"warning": ["ClusterRole gone"], "info": ["ClusterRole reader"]},
    )
