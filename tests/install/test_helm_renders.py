"""What is made of Helm's and kustomize's output, offline."""

import json

import pytest
import yaml

import rbac_repair
from installing import command, granted
from rbac_repair.files import loading
from rbac_repair.manifests import inputs
from rbac_repair.manifests.pure import installer
from rbac_repair.model.objects import Ref, make_binding, make_role
from rbac_repair.model.permission import Permission
from rbac_repair.model.subject import Subject

CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "as.example.com"},
    "spec": {"group": "example.com", "names": {"kind": "A", "plural": "as"}},
}


def thing(name, kind="ConfigMap", **annotations):
    metadata = {"name": name, "annotations": {f"helm.sh/{k.replace('_', '-')}": v for k, v in annotations.items()}}
    return {"apiVersion": "batch/v1" if kind == "Job" else "v1", "kind": kind, "metadata": metadata}


def render(*objects, template="templates/all.yaml"):
    return "".join(f"---\n# Source: shop/{template}\n{yaml.safe_dump(obj)}" for obj in objects)


def generate(manifests, **options):
    return rbac_repair.generate(manifests, **{"subject": "jo", "namespace": "shop", "apply": "helm4", **options})


def verbs(report, resource, name):
    return {each.verb for each in granted(report.objects) if (each.resource, each.name) == (resource, name)}


def codes(report):
    return [finding.code for finding in report.findings]


@pytest.mark.parametrize(
    "form",
    [
        "Pulled: registry.example/shop:1\nDigest: sha256:00\n  \n{}",
        "WARNING: Kubernetes configuration file is group-readable. This is insecure. Location: /a\n{}",
        "install.go:225: 2026-01-01 [debug] Original chart version: \n\n{}",
        "NAME: web\nLAST DEPLOYED: Thu Jan  1 00:00:00 2026\nHOOKS:\nMANIFEST:\n{}\nNOTES:\n1. Visit: a: b\n",
    ],
)
def test_what_helm_prints_around_the_yaml_is_skipped_and_lines_keep_their_numbers(form):
    text = render(thing("a"))
    assert generate(form.format(text)).objects == generate(text).objects

    broken = form.format(text.replace("name: a", "name: a/b"))
    with pytest.raises(rbac_repair.InputError, match=f"line {broken.splitlines().index('  name: a/b') + 1}:"):
        generate(broken)


def test_helms_output_gets_a_hint_unless_helm_is_named():
    for plainly in (render(thing("a")), thing("a", hook="pre-install")):
        assert "--apply=helm" in next(
            each.fix for each in generate(plainly, apply="client").findings if each.code == "helm-output"
        )
        assert "helm-output" not in codes(generate(plainly))
    assert "helm-output" not in codes(generate(thing("a"), apply="client"))


def test_several_renders_let_an_upgrade_drop_an_object_and_bring_it_back():
    old, new = render(thing("kept"), thing("dropped")), render(thing("kept", other="1"))
    report = generate([old, new], lifecycle="upgrade")

    assert verbs(report, "configmaps", "kept") == {"get", "patch"}
    assert verbs(report, "configmaps", "dropped") == {"get", "patch", "create", "delete"}
    assert {"create", "delete"} <= verbs(generate(old + new, lifecycle="upgrade"), "configmaps", "dropped")
    assert verbs(generate([old, new], apply="server", lifecycle="prune"), "configmaps", "kept") == {"patch", "delete"}
    with pytest.raises(rbac_repair.InputError, match=r"two different objects.*--apply=helm"):
        generate([old, new], apply="client")
    with pytest.raises(rbac_repair.InputError, match="two different objects"):
        generate(yaml.safe_dump_all([thing("a"), thing("a", other="1")]))


def test_a_role_is_held_as_every_render_has_it():
    roles = [make_role("a", [Permission(verb, "", "nodes")]) for verb in ("get", "list")]

    assert verbs(generate([render(role) for role in roles]), "nodes", "") == {"get", "list"}


def test_crds_are_only_ever_created_and_what_is_kept_is_not_deleted(tmp_path):
    second = {**CRD, "metadata": {"name": "second"}}
    text = f"{render(CRD, template='charts/db/crds/a.yaml')}---\n{yaml.safe_dump(second)}"
    (tmp_path / "crds").mkdir()
    (tmp_path / "crds/a.yaml").write_text(json.dumps(CRD))
    report = generate(text + render(thing("a", resource_policy="keep")))

    assert verbs(report, "customresourcedefinitions", "second") == {"create", "patch"}
    assert verbs(report, "configmaps", "a") == {"create", "get", "patch"}
    assert "delete" not in verbs(generate(tmp_path), "customresourcedefinitions", "as.example.com")
    templated = generate(render(CRD, template="templates/crds/a.yaml"))
    assert "delete" in verbs(templated, "customresourcedefinitions", "as.example.com")


def test_only_the_hooks_of_the_lifecycle_count_and_names_that_change_are_not_pinned():
    def jobs(*renders, **options):
        texts = [render(*(thing(name, "Job", hook=hook) for name, hook in each.items())) for each in renders]
        return {
            each.name for each in granted(generate(texts, **options).objects) if each[:3] == ("patch", "batch", "jobs")
        }

    hooks = {"a": "pre-install", "b": "Post-Upgrade, test", "c": "pre-rollback", "d": "post-delete", "e": "test"}
    assert jobs(hooks, lifecycle="install") == {"a", "d"}
    assert jobs(hooks, lifecycle="upgrade") == {"b", "c"}
    assert jobs(hooks, lifecycle="uninstall") == {"d"}
    assert jobs({"migrate-1": "pre-upgrade"}) == jobs({"m-xq": "pre-upgrade"}, {"m-zt": "pre-upgrade"}) == {""}
    assert jobs({"a": "pre-upgrade"}, {"a": "pre-upgrade", "b": "pre-upgrade"}) == {"a", "b"}


def test_a_hook_that_binds_a_role_which_is_not_there_yet_needs_bind():
    role = make_role("a", [Permission("get", "", "nodes")])
    binding = make_binding("a", Ref.of(role), [Subject("User", "al")])
    hook = {**binding, "metadata": thing("a", hook="pre-install")["metadata"]}

    assert "bind" not in verbs(generate([binding, role]), "clusterroles", "a")
    assert "bind" in verbs(generate([role, hook]), "clusterroles", "a")


def test_only_a_name_with_kustomizes_hash_loses_its_pin():
    report = generate([thing("prices-9b5hgk2m4t"), thing("a-production", "Secret")], apply="client")

    assert verbs(report, "configmaps", "") == {"create", "get", "patch"}
    assert verbs(report, "secrets", "") == {"create"}
    assert "generated-name" in codes(report)
    assert verbs(generate(thing("a-9b5hgk2m4t"), apply="client", lifecycle="install"), "configmaps", "") == {"create"}


def test_everything_is_no_least_role_and_that_is_said_first():
    text = render(make_role("argo", [Permission("*", "*", "*"), Permission("*", path="*")]))
    result = command("generate", "-f", "-", "--subject", "jo", "--apply", "helm", stdin=text)

    assert result.stderr.startswith("warning: There is no least role")
    assert "--split" in result.stderr.splitlines()[1]
    assert generate(text).summary.startswith("There is no least role.")
    assert "no-least-role" not in codes(generate(make_role("a", [Permission("get", "*", "*")])))


def test_warnings_with_one_cause_share_a_line():
    text = render(*(thing(f"s{number}", "Secret") for number in range(30)))
    lines = command("generate", "-f", "-", "--subject", "jo", stdin=text).stderr.splitlines()

    assert len([line for line in lines if "[risky" in line]) == 2
    assert codes(generate(text, apply="client")).count("risky") == 61


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_MANIFEST_BYTES", 1 << 20)
    monkeypatch.setattr(loading, "MAX_MANIFEST_VALUES", 1000)
    monkeypatch.setattr(inputs, "MAX_OBJECTS", 2)
    monkeypatch.setattr(installer, "MAX_NEEDS", 3)
    for name in "ab":
        (tmp_path / f"{name}.yaml").write_text("{ not YAML" + "#" * 600_000)
    wide = {key: [f"n{number}" for number in range(30)] for key in ("verbs", "apiGroups", "resources", "resourceNames")}

    assert "limit of 1 MiB" in command("generate", "-f", tmp_path, "--subject", "jo").stderr
    for manifests, limit in (
        (tmp_path, "1 MiB"),
        ("[" + "{}," * 1000 + "]", "1,000 keys"),
        ([thing(name) for name in "abc"], "2 objects"),
        (thing("a"), "3 permissions"),
        ({**make_role("a", []), "rules": [wide]}, "100,000 permissions"),
    ):
        with pytest.raises(rbac_repair.InputError, match=f"limit of {limit}"):
            generate(manifests)


@pytest.mark.parametrize(
    ("obj", "varies"),
    [
        (thing("migrate-1", "Job"), True),
        (thing("init-x7kqz", "Job", hook="post-upgrade"), True),
        (thing("script-1", hook="pre-upgrade"), True),
        (thing("conf-6b86b273"), True),
        (thing("migrate", "Job"), False),
        (thing("redis-1"), False),
        (thing("conf-facade"), False),
    ],
)
def test_what_a_chart_names_anew_with_each_upgrade_is_not_pinned(obj, varies):
    report, resource = generate(render(obj), lifecycle="upgrade"), f"{obj['kind'].lower()}s"
    assert ({"create", "patch", "delete"} <= verbs(report, resource, "")) == varies
    assert ("generated-name" in codes(report)) == varies


def test_a_key_that_a_chart_repeats_counts_as_it_does_for_helm():
    text = render(thing("a")).replace("  name: a\n", "  name: old\n  name: a\n")
    assert generate(text).objects == generate(render(thing("a"))).objects
