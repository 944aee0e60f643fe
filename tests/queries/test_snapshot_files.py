import contextlib
import copy
import json
import random
from pathlib import Path

import pytest
import yaml

import rbac_repair
from audit_samples import allowed, write_log
from component_manifests import TRUSTED, manifest, names_in, workloads_in
from component_workloads import calico_node, configmap, container, coredns, look, workload
from rbac_repair import InputError, load_snapshot
from rbac_repair.features.queries.pure.redaction import redacted_workloads
from rbac_repair.model.stored import moment_text, now
from scenes import NAMESPACES, binding, role, run, user

FIRST_FORMAT = Path(__file__).parents[1] / "fixtures/formats/snapshot-v1.json"
OBJECTS = [role("reader", NAMESPACES), binding("jö", "reader", user("jö"))]
LAYOUTS = {
    "documents": lambda: "# saved\n---\n---\n" + yaml.safe_dump_all(OBJECTS, allow_unicode=True),
    "list in JSON": lambda: json.dumps({"kind": "List", "items": [*OBJECTS, configmap("other", {})]}, indent=4),
    "lists run together": lambda: "\n".join(json.dumps({"kind": "List", "items": [obj]}) for obj in OBJECTS),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dump_from_kubectl_loads_however_it_was_saved(tmp_path, layout, encoding):
    (tmp_path / "my pólicy").write_bytes(LAYOUTS[layout]().replace("\n", "\r\n").encode(encoding))
    assert list(load_snapshot(tmp_path / "my pólicy").policy.objects.values()) == OBJECTS


@pytest.mark.parametrize("start", ["", "# staging\n---\n---\n"])
@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_a_snapshot_of_the_first_format_still_gives_its_forecast(tmp_path, start, dump):
    (tmp_path / "saved").write_text(start + dump(json.loads(FIRST_FORMAT.read_text())))
    secret, names = "/api/v1/namespaces/web/secrets", ("used", "unused", "unused")
    log = write_log(tmp_path, [allowed("system:node:n1", "get", f"{secret}/{name}") for name in names])
    report = rbac_repair.check(load_snapshot(tmp_path / "saved"), audit_log=log)
    assert report.mode.observed == "AlwaysAllow"
    assert [each.details["count"] for each in report.findings if each.code == "undecided"] == [2]
    errors = {each.details.get("component", each.code) for each in report.findings if each.severity == "error"}
    assert errors == {"coredns", "dead-webhook"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no roles"),
        (json.dumps(configmap("a", {})), "holds no roles"),
        (yaml.safe_dump(role("a", NAMESPACES | {"verbs": "get"})), r"line 1: ClusterRole a .*rules\[0\].verbs"),
        (yaml.safe_dump(role("a", NAMESPACES | {"resourceName": ["b"]})), "resourceName"),
        ('{"kind": "List", "items": [], "snapshot": {"version": 2}}', "format 2. It needs a newer"),
        ('{"kind": "List", "items": [], "snapshot": {"version": 1}}', "damaged"),
        (FIRST_FORMAT.read_text()[:600], "line"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "policy").write_text(content)
    with pytest.raises(InputError, match=cause):
        load_snapshot(tmp_path / "policy")


def test_no_mutation_of_a_snapshot_crashes_a_job(tmp_path):
    dice, original, loaded = random.Random(5), json.loads(FIRST_FORMAT.read_text()), 0
    for _ in range(150):
        parent = stored = copy.deepcopy(original)
        while True:
            key = dice.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not parent[key] or not isinstance(parent[key], dict | list) or dice.random() < 0.1:
                if parent is not stored:
                    break
            else:
                parent = parent[key]
        parent[key] = dice.choice([None, 7, "text", [], [[]], {}, {"a": []}, True])
        (tmp_path / "saved").write_text(json.dumps(stored))
        with contextlib.suppress(InputError):
            snapshot = load_snapshot(tmp_path / "saved")
            loaded += bool(rbac_repair.check(snapshot).summary and rbac_repair.who_can(snapshot, "get", "ns").summary)
    assert 10 < loaded < 140


def needs(objects):
    found = look(*objects, namespaces=TRUSTED)
    return [(each.name, each.objects) for each in found.installations], found.findings


def test_redaction_drops_every_free_value_and_keeps_what_is_recognised():
    script = ["sh", "-c", "flanneld --password=hunter2 --etcd-endpoints=https://jo:hunter2@etcd"]
    objects = [
        calico_node(env={"ETCD_ENDPOINTS": "https://jo:hunter2@etcd", "TOKEN": "hunter2"}),
        coredns(),
        configmap(
            "coredns", {"Corefile": ".:53 {\n route53 hunter2\n kubernetes {\n pods verified\n }\n}", "k": "hunter2"}
        ),
        workload("flannel", container("flannel/flannel:v0.21.3", command=script), kind="DaemonSet"),
        workload("app", container("app", args=["hunter2"], livenessProbe={"exec": {"command": ["hunter2"]}})),
    ]
    objects[0]["metadata"]["annotations"] = {"note": "hunter2"}
    assert "hunter2" not in json.dumps(redacted_workloads(objects))
    assert needs(redacted_workloads(objects)) == needs(objects)


def test_redaction_keeps_every_upstream_manifest_recognisable(reference_data):
    names = names_in(reference_data, "*")
    assert len(names) > 200
    for name in names[::3]:
        kinds = ("DaemonSet", "Deployment", "ConfigMap")
        objects = [obj for obj in workloads_in(manifest(reference_data, name)) if obj["kind"] in kinds]
        assert needs(redacted_workloads(objects)) == needs(objects), name


def test_a_snapshot_keeps_its_time_and_its_clusters_identity(plane, tmp_path):
    before = now()
    (tmp_path / "saved").write_text(yaml.safe_dump(run(rbac_repair.snapshot, plane).to_dict()))
    about = rbac_repair.review(load_snapshot(tmp_path / "saved")).findings[-1].details
    assert about["uid"] == plane.api.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]
    assert about["server"] == f"https://127.0.0.1:{plane.port}"
    assert moment_text(before) <= about["read"] <= moment_text(now())
    assert rbac_repair.review(load_snapshot(FIRST_FORMAT)).findings[-1].details["read"] == ""
