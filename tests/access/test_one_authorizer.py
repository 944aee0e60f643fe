"""Every command gives one answer to one question."""

import pytest
import yaml

import rbac_repair
from rbac_repair import Request
from rbac_repair.rbac.messages.denial import message_of
from scenes import binding, user


@pytest.mark.parametrize(("resource", "allowed"), [("pods", True), ("secrets", False)])
def test_on_a_dump_with_a_binding_to_view(tmp_path, resource, allowed):
    dump = tmp_path / "dump.yaml"
    dump.write_text(yaml.safe_dump({**binding("jo", "view", user("jo"), namespace="web"), "kind": "RoleBinding"}))
    policy = rbac_repair.load_snapshot(dump)
    request = Request(user="jo", verb="list", resource=resource, namespace="web")
    log = tmp_path / "audit.log"
    log.write_text(
        f'{{"verb":"list","user":{{"username":"jo"}},"requestURI":"/api/v1/namespaces/web/{resource}",'
        '"stage":"ResponseComplete","annotations":{"authorization.k8s.io/decision":"forbid"}}\n'
    )
    answers = {
        "can-i": rbac_repair.can_i(policy, "list", resource, namespace="web", subject="jo").ok,
        "who-can": "jo" in {row["subject"] for row in rbac_repair.who_can(policy, "list", resource).rows},
        "explain": rbac_repair.explain(message_of(request), cluster=policy).ok,
        "audit": rbac_repair.audit(log, policy).ok,
        "check": rbac_repair.check(policy, audit_log=log, despite="mode-unknown").ok,
    }
    assert answers == dict.fromkeys(answers, allowed)
