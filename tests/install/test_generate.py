import json
import os
import subprocess
import sys

import pytest
import yaml

import rbac_repair
from installing import FIXTURES, command, granted
from lab.api import objects_in
from rbac_repair.access.recorded_tables import recorded_kinds
from rbac_repair.model.kinds import Kinds
from rbac_repair.model.objects import make_role
from rbac_repair.model.permission import Permission, uncovered
from rbac_repair.output.formats import OBJECT_FORMATS
from rbac_repair.output.kubebuilder import to_markers

SHOP = FIXTURES / "shop.yaml"
DEFINITION, GATEWAY = yaml.safe_load_all((FIXTURES / "gateway.yaml").read_text())


def generate(manifests, **options):
    return rbac_repair.generate(manifests, **{"subject": "jo", **options})


def words(report):
    return sorted(map(str, granted(report.objects)))


def messages(report, code):
    return " ".join(finding.message for finding in report.findings if finding.code == code)


def test_the_output_is_the_namespace_and_then_roles_limited_by_name():
    report = generate(SHOP, apply="server", lifecycle="Install; upgrade")

    assert report.objects[0] == next(yaml.safe_load_all(SHOP.read_text()))
    assert [obj["kind"] for obj in report.objects[1:]] == ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]
    assert words(report) == [
        'bind clusterroles.rbac.authorization.k8s.io "system:auth-delegator" in shop',
        'create endpoints "till" in shop',
        'create rolebindings.rbac.authorization.k8s.io "till" in shop',
        'create rolebindings.rbac.authorization.k8s.io "till-reviews" in shop',
        'create roles.rbac.authorization.k8s.io "till" in shop',
        'get secrets "prices" in shop',
        'patch endpoints "till" in shop',
        'patch namespaces "shop"',
        'patch rolebindings.rbac.authorization.k8s.io "till" in shop',
        'patch rolebindings.rbac.authorization.k8s.io "till-reviews" in shop',
        'patch roles.rbac.authorization.k8s.io "till" in shop',
    ]


def test_a_plural_comes_from_a_crd_and_is_never_guessed():
    assert "create gateways.example.com in kube-public" in words(generate([DEFINITION, GATEWAY]))
    assert {each.resource for each in granted(generate(GATEWAY, crds=DEFINITION).objects)} == {"gateways"}
    with pytest.raises(rbac_repair.InputError, match=r"Gateway of example.com/v1 is unknown.*--crds"):
        generate(GATEWAY)


def test_a_namespace_on_a_cluster_scoped_object_and_a_foreign_kind_named_role_mean_nothing():
    foreign = {**DEFINITION, "spec": {"group": "iam.example", "names": {"kind": "Role", "plural": "roles"}}}
    objects = [
        {"apiVersion": "iam.example/v1", "kind": "Role", "metadata": {"name": "a"}, "rules": "any"},
        {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "a", "namespace": "x"}},
    ]
    report = generate(objects, crds=foreign, namespace="web", apply="server", lifecycle="upgrade")

    assert words(report) == ['patch roles.iam.example "a" in web', 'patch storageclasses.storage.k8s.io "a"']
    assert "namespace web is a prerequisite" in messages(report, "prerequisite")


def test_a_removed_api_is_known_and_warned_of():
    report = generate({"apiVersion": "extensions/v1beta1", "kind": "DaemonSet", "metadata": {"name": "a"}})

    assert "create daemonsets.extensions in default" in words(report)
    assert "extensions/v1beta1" in messages(report, "api-not-served")


def test_a_job_that_removes_itself_is_created_again_by_an_upgrade():
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": {"ttlSecondsAfterFinished": 0}}

    assert "create jobs.batch in default" in words(generate(job, lifecycle="upgrade"))


def test_risky_permissions_are_marked_and_a_way_to_admin_is_named():
    shop, awkward = generate(SHOP), generate(FIXTURES / "awkward-roles.yaml")

    assert 'get secrets "prices" in shop reads Secrets' in messages(shop, "risky")
    assert messages(shop, "near-admin") == ""
    assert "write ClusterRoles with any rules" in messages(awkward, "near-admin")
    assert "do anything" in messages(generate(make_role("a", [Permission("*", "*", "*")])), "near-admin")
    assert messages(generate(SHOP, subject="system:serviceaccount:a:default"), "unsafe-subject")


@pytest.mark.parametrize(
    "options",
    [
        *({"subject": who} for who in ("", "system:anonymous", "group:system:authenticated", "system:node:n1")),
        *({key: name} for key in ("name", "aggregate_to") for name in ("admin", "system:node", "till", "a/b")),
        *({"lifecycle": steps} for steps in ("", "install,remove")),
        {"apply": "flux"},
        {"apply": "helm", "lifecycle": "prune"},
        *({"lifecycle": steps} for steps in ("prune=all", "prune=selector:a", "prune=applyset:A/b")),
        {"namespace": "Not One"},
    ],
    ids=str,
)
def test_an_unsafe_or_wrong_option_is_refused(options):
    with pytest.raises(rbac_repair.InputError):
        generate(SHOP, **options)


def test_empty_input_is_an_error_and_not_an_empty_role():
    assert command("generate", "-f", "-", "--subject", "jo", stdin="# nothing\n").exit_code == 2


@pytest.mark.parametrize("name", ["simple", "clusterrole"])
def test_less_is_granted_than_by_rbac_gen(reference_data, name):
    ours = granted(generate(reference_data / f"rbac-gen/{name}.in.yaml").objects)
    theirs = granted((reference_data / f"rbac-gen/{name}.out.yaml").read_text())

    assert ours
    assert not uncovered(ours, theirs)
    assert uncovered(theirs, ours)


def test_the_duplicates_of_rbac_gen_are_refused(reference_data):
    with pytest.raises(rbac_repair.InputError, match="two different objects have one name, ConfigMap default/test-cm"):
        generate(reference_data / "rbac-gen/duplicates.in.yaml")


def test_an_old_cert_manager_is_understood_offline(reference_data):
    report = generate(reference_data / "addons/cert-manager-v0.7.2.yaml")

    assert not uncovered([Permission("create", "certmanager.k8s.io", "issuers")], granted(report.objects))
    assert "apiextensions.k8s.io/v1beta1" in messages(report, "api-not-served")


@pytest.mark.parametrize("output", OBJECT_FORMATS)
def test_every_process_prints_the_same_bytes_without_loading_the_client(output):
    script = "import sys; sys.modules['kubernetes'] = None; from rbac_repair.cli import main; main()"
    arguments = [sys.executable, "-c", script, "generate", "-f", FIXTURES, "--subject", "jo", "-o", output]
    first, second = (
        subprocess.run(arguments, capture_output=True, check=True, env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )

    assert (first.stdout, first.stderr) == (second.stdout, second.stderr)
    assert b"gateways" in first.stdout


def test_split_writes_two_private_phases_and_overwrites_only_its_own_files(tmp_path):
    def split(source=SHOP):
        return command("generate", "-f", source, "--subject", "jo", "--split", tmp_path / "out")

    assert split().exit_code == split().exit_code == 0
    first, second = sorted((tmp_path / "out").iterdir())
    kinds = [[obj["kind"] for obj in objects_in(path.read_text())] for path in (first, second)]
    assert kinds == [["Namespace", "Role", "RoleBinding", "RoleBinding", "Role", "RoleBinding"], ["Endpoints"]]
    assert second.stat().st_mode & 0o777 == 0o600

    assert "among the inputs" in split(second).stderr
    second.write_text("mine")
    assert (split().exit_code, second.read_text()) == (2, "mine")


def test_markers_keep_names_namespaces_and_paths_and_quote_the_rest():
    roles = [
        make_role("a", [Permission("get", path="/metrics"), Permission("list", "apps", "deployments")]),
        make_role("a", [Permission("get", "", "pods", name) for name in ("web", 'a,b;"c"\n')], namespace="shop"),
    ]

    assert to_markers(roles).splitlines() == [
        "// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=list",
        "// +kubebuilder:rbac:urls=/metrics,verbs=get",
        '// +kubebuilder:rbac:groups="",resources=pods,resourceNames="a,b;\\"c\\"\\U0000000a";web,verbs=get'
        ",namespace=shop",
    ]


def test_markers_for_several_subjects_are_kept_apart():
    objects = [*generate(SHOP, subject="ann").objects, *generate(SHOP, subject="bo").objects]

    assert [line for line in to_markers(objects).splitlines() if "For" in line] == ['// For "ann":', '// For "bo":']


def test_a_name_that_terraform_would_change_is_refused():
    result = command("generate", "-f", SHOP, "--subject", "jose\u0301", "-o", "terraform")

    assert (result.exit_code, result.stdout) == (2, "")


def test_kinds_survive_json_and_a_damaged_table_is_refused():
    stored = json.loads(json.dumps(recorded_kinds().to_json()))

    assert Kinds.from_json(stored).resources == recorded_kinds().resources
    assert [str(each) for each in recorded_kinds().named("Deploy")] == ["deployments.apps", "deployments.extensions"]
    stored["resources"][0]["verbs"] = "get"
    with pytest.raises(rbac_repair.InputError, match="verbs"):
        Kinds.from_json(stored)
