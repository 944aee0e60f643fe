"""Text that does not give a name exactly gets no binding, and text that was not all read gets no all-clear."""

import gzip
import json

import pytest
import yaml
from click.testing import CliRunner

import rbac_repair
from rbac_objects import BOT, binding, role, rule, snapshot
from rbac_repair.access import authorizer as authorizer
from rbac_repair.cli import cli
from rbac_repair.model.permission import Permission
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.messages.denial import message_of
from rbac_repair.refusals import refusal

PODS = Permission("get", "", "pods", namespace="farm")
IVAN, ANN = Subject("User", "иван"), Subject("User", "ann")
ESCALATES = (
    'clusterroles.rbac.authorization.k8s.io "hay" is forbidden: user "{}" (groups=["a"]) is attempting to grant RBAC'
    ' permissions not currently held:\n{{APIGroups:[""], Resources:["pods"], Verbs:["list"]}}'
)


def event(user):
    fields = {"kind": "Event", "auditID": user, "stage": "ResponseComplete", "verb": "get", "user": {"username": user}}
    fields |= {"requestURI": "/api/v1/namespaces/farm/pods/a", "responseStatus": {"code": 403}}
    fields |= {"objectRef": {"resource": "pods", "namespace": "farm", "name": "a"}}
    return json.dumps(fields | {"annotations": {"authorization.k8s.io/decision": "forbid"}}, ensure_ascii=False)


def explained(content, *words):
    run = CliRunner().invoke(cli, ["explain", "--offline", *words], input=content)
    return run.exit_code, run.stdout


def bound(content):
    objects = yaml.safe_load_all(explained(content, "-o", "yaml")[1])
    return [subject["name"] for each in objects if each for subject in each.get("subjects", ())]


@pytest.mark.parametrize(
    "line",
    [
        message_of(PODS.request(IVAN)).encode("cp1251"),
        message_of(PODS._replace(name="сено").request(BOT)).encode("cp1251"),
        repr(message_of(PODS.request(IVAN)).encode("cp1251")).encode(),
        event(IVAN.name).encode("cp1251"),
        ESCALATES.format(IVAN.name).encode("cp1251"),
        f"Forbidden (user={IVAN.name}, verb=get, resource=nodes, subresource=stats)".encode("cp1251"),
    ],
    ids=["user", "object", "escaped", "event", "escalation", "kubelet"],
)
def test_a_name_that_is_not_utf_8_gets_no_binding_and_the_other_lines_are_kept(line):
    log = b"\n".join([b"a stray \xff byte", line, message_of(PODS.request(ANN)).encode() + b" \xfe"])
    assert bound(log) == ["ann"]
    assert "not UTF-8" in explained(log)[1]


def test_an_argument_that_is_not_utf_8_gets_no_binding():
    text = message_of(PODS.request(IVAN)).encode("cp1251").decode(errors="surrogateescape")
    report = rbac_repair.explain(text, cluster=snapshot())
    assert (report.objects, "not UTF-8" in rbac_repair.format_report(report)) == ((), True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_cyrillic_name_is_bound_as_it_is_written(encoding):
    assert bound(f"{message_of(PODS.request(IVAN))}\r\n".encode(encoding)) == [IVAN.name]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be"])
def test_a_refusal_that_cannot_be_decoded_is_no_all_clear(encoding):
    text = f"pods is forbidden: {message_of(PODS.request(ANN))}".replace(' "', " “").replace('" ', "” ")
    code, output = explained(text.encode(encoding))
    assert (code, "not UTF-8" in output) == (1, True)


def test_a_manifest_that_is_not_utf_8_is_refused_with_its_line(tmp_path):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(binding(IVAN), allow_unicode=True), "cp1251")
    run = CliRunner().invoke(cli, ["can-i", "get", "pods", "--as", "ann", "--policy", str(tmp_path / "a.yaml")])
    assert (run.exit_code, "line 12: not UTF-8" in run.stderr) == (2, True), run.stderr


def test_a_user_name_that_is_wrapped_gets_no_binding():
    text = message_of(PODS.request(Subject("User", "ann lee"))).replace("ann lee", "ann\nlee")
    assert (bound(text), "line break" in explained(text)[1]) == ([], True)
    assert bound(message_of(PODS.request(BOT)).replace("milker", "mil\nker")) == ["milker"]


def test_an_archive_that_is_cut_off_before_any_refusal_is_no_all_clear():
    code, output = explained(gzip.compress(b"all is well\n" * 50)[:-8])
    assert (code, "cut off" in output) == (1, True)


def test_refusals_that_were_passed_over_are_no_all_clear(monkeypatch):
    monkeypatch.setattr(refusal, "MAX_DISTINCT", 1)
    lines = [message_of(PODS.request(each)) for each in (BOT, ANN)]
    assert not rbac_repair.explain(lines, cluster=snapshot(role(rule(verbs="get")), binding())).ok


def test_an_escalation_that_is_cut_off_is_not_called_allowed():
    text = ESCALATES.format(BOT.user) + '\n{APIGroups:[""], Resources:["secr'
    assert not rbac_repair.explain(text, cluster=snapshot(role(), binding())).ok


def test_a_line_that_breaks_after_is_forbidden_is_no_all_clear():
    assert explained('pods "cow" is forbidden:\nthe barn is full')[0] == 1


def test_the_server_confirms_every_request_that_is_called_allowed(plane, monkeypatch):
    monkeypatch.setattr(authorizer, "SAMPLE", 1)
    plane.apply([role(rule(verbs="get")), binding()])
    lines = [message_of(PODS._replace(name=name).request(BOT)) for name in "abc"]
    with rbac_repair.connect(plane.kubeconfig) as cluster:
        assert {each.evidence for each in rbac_repair.explain(lines, cluster=cluster).findings} == {"confirmed"}
