"""Every command reads a log the same way, whatever its size and however it was saved."""

import codecs
import json
import os
import re
from pathlib import Path

import pytest

import rbac_repair
from audit_samples import APP, EXPORTS, allowed, event, lines, read, ticks, write_log
from component_workloads import access
from rbac_repair.usage.reader import SPAN_BYTES
from scenes import binding, role, run, user

FIXTURES = Path(__file__).parents[1] / "fixtures"
PODS = "/api/v1/namespaces/web/pods"
RUNNER = "system:serviceaccount:ops:runner"
REFUSED = [event(APP, "list", PODS), event("jö", "get", f"{PODS}/db")]


def held(report):
    return {str(each) for permissions in access(report.objects).values() for each in permissions} - {"get /metrics"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [("admission-refused.log", "create pods in web"), ("hashed-name.log", "get oauthaccesstokens.oauth.openshift.io")],
)
def test_audit_and_narrow_keep_the_same(plane, tmp_path, name, expected):
    plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "web"}})
    plane.apply(binding("wide", "cluster-admin", {"kind": "ServiceAccount", "name": "runner", "namespace": "ops"}))
    events = [{**json.loads(each), "stageTimestamp": None} for each in (FIXTURES / name).read_text().splitlines()]
    log = write_log(tmp_path, [*ticks(), *events])
    audited = rbac_repair.audit(log, users=RUNNER, all_requests=True, allow_risky=True)
    narrowed = run(
        lambda cluster: rbac_repair.narrow(cluster, "wide", audit_log=log, allow_risky=True, dry_run=True), plane
    )
    assert expected in held(audited)
    assert held(audited) == held(narrowed)


def test_names_that_come_and_go_are_folded_but_for_those_that_a_rule_lists(tmp_path):
    log = write_log(tmp_path, [allowed(APP, "get", f"{PODS}/{name}") for name in ("db", *map(str, range(500)))])
    events, _ = read(log, kept_names=frozenset({"db"}))
    assert {each.request.name: count for each, count in events.items()} == {"db": 1, "(many)": 500}


def test_a_few_names_are_kept(tmp_path):
    events, _ = read(
        write_log(tmp_path, [allowed(APP, "get", f"{PODS}/{name}") for name in "abc"]), kept_names=frozenset()
    )
    assert sorted(each.request.name for each in events) == ["a", "b", "c"]


@pytest.mark.parametrize("names", [["db"], ["db", "*"]])
def test_a_role_with_names_does_not_answer_for_the_folded_ones(permissive_plane, tmp_path, names):
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNames": names}
    permissive_plane.apply(role("db", rule), binding("db", "db", user("jo")))
    pods = "/api/v1/namespaces/default/pods"
    log = write_log(tmp_path, [allowed("jo", "get", f"{pods}/{name}") for name in ("db", *map(str, range(50)))])
    report = run(rbac_repair.check, permissive_plane, audit_log=log)
    assert [(each.request.name, each.details["count"]) for each in report.findings if each.request] == [("(many)", 50)]


def test_the_forecast_keeps_the_names_of_only_those_requests_that_would_be_refused(permissive_plane, tmp_path):
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
    permissive_plane.apply(role("reader", rule), binding("reader", "reader", user("jo")))
    events = [
        allowed("jo", verb, f"/api/v1/namespaces/default/pods/{name}") for verb in ("get", "delete") for name in "abc"
    ]
    steps = []
    report = run(rbac_repair.check, permissive_plane, audit_log=write_log(tmp_path, events), progress=steps.append)
    refused = {(each.request.verb, each.request.name) for each in report.findings if each.request}
    assert refused == {("delete", name) for name in "abc"}
    assert "Judging 4 distinct requests" in steps


@pytest.mark.parametrize(
    "job",
    [
        lambda cluster, **flags: rbac_repair.audit((), cluster, **flags),
        lambda cluster, **flags: rbac_repair.narrow(cluster, "jo", dry_run=True, **flags),
        rbac_repair.review,
        rbac_repair.check,
    ],
    ids=["audit", "narrow", "review", "check"],
)
def test_a_named_pipe_as_the_servers_log_is_declined(plane, tmp_path, job):
    plane.apply(binding("jo", "cluster-admin", user("jo")))
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "flags").write_text(f"--authorization-mode=RBAC,Node --audit-log-path={tmp_path}/pipe")
    try:
        said = rbac_repair.format_report(run(job, plane, flags_file=tmp_path / "flags"))
    except rbac_repair.InputError as error:
        said = str(error)
    assert re.search(r"cannot read \S+/pipe|/pipe, is missing or is not a regular file", said)


@pytest.mark.parametrize("export", ["EKS CSV", "AKS CSV", "indented", "array"])
def test_a_large_export_from_windows_reads_as_a_small_one(tmp_path, export):
    filler = allowed("jo", "update", f"{PODS}/db", userAgent="x" * 50_000)
    count = SPAN_BYTES // 50_000 + 1
    text = EXPORTS[export]([filler] * count + [{**each, "userAgent": ""} for each in REFUSED])
    (tmp_path / "export").write_bytes(codecs.BOM_UTF8 + text.replace("\r\n", "\n").replace("\n", "\r\n").encode())
    assert read(tmp_path / "export") == read(write_log(tmp_path, [filler] * count + REFUSED))


@pytest.mark.parametrize(
    "change",
    [
        lambda header, rows: f"{header.upper()}\n{rows}",
        lambda header, rows: f"{header.lower()}\n{rows}",
        lambda header, rows: f"{header}\n{rows}".replace(";", "; "),
        lambda header, rows: re.sub("(?<=[a-z])(?=[A-Z])", " ", header) + f"\n{rows}",
        lambda header, rows: f"sep=;\n{header}\n{rows}",
        lambda header, rows: f"Audit events of prod\n\n{header}\n{rows}",
        lambda header, rows: "Unused;" * 800 + f"{header}\n" + "".join(f"{';' * 800}{row}\n" for row in rows.split()),
    ],
    ids=["upper case", "lower case", "spaces", "words", "sep", "title", "long"],
)
def test_a_csv_header_as_people_save_it(tmp_path, change):
    header, _, rows = EXPORTS["AKS CSV"](REFUSED).partition("\r\n")
    (tmp_path / "export.csv").write_text(change(header, rows))
    assert read(tmp_path / "export.csv") == read(write_log(tmp_path, REFUSED))


def test_a_log_in_another_encoding_gives_no_role_to_a_garbled_name(tmp_path):
    text = json.dumps(event("иван", "list", PODS), ensure_ascii=False) + "\n" + lines(REFUSED[:1])
    (tmp_path / "audit.log").write_bytes(text.encode("cp1251"))
    report = rbac_repair.audit(tmp_path / "audit.log")
    assert [str(each) for each in access(report.objects)] == [APP]
    assert "not valid UTF-8" in rbac_repair.format_report(report)
