"""Bad manifests are refused with their place and with what Kubernetes would have done."""

import contextlib
import copy
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import rbac_repair
from installing import FIXTURES, command
from lab.api import objects_in
from rbac_repair.output.formats import OBJECT_FORMATS, REPORT_FORMATS, format_report

FIRST = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\n"
ROLE = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: a}\nrules:\n"
RULE = ROLE + "- apiGroups: ['']\n  resources: [secrets]\n  verbs: [get]\n"
BINDING = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRoleBinding\nmetadata: {name: a}\n"
POD = "apiVersion: v1\nkind: Pod\nmetadata:\n"
HELM = "Helm template that has not been rendered"


@pytest.mark.parametrize("job", [("generate", "--subject", "jo"), ("render",)], ids=lambda job: job[0])
@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (RULE + "  resourceName: [a]", 12, "would cover every name. Did you mean resourceNames?"),
        (RULE + "  verbs: [list]", 12, "would keep only the last"),
        (RULE.replace("[get]", "get"), 11, "verbs must be a list"),
        (RULE + "  resourceNames: [123]", 12, "Put it in quotes"),
        (RULE.replace("['']", "[]"), 9, "no apiGroups"),
        (RULE.replace("rules", "rule"), 8, "Did you mean rules?"),
        (ROLE + "- {nonResourceURLs: [/x], verbs: [get]}", 9, "Use a ClusterRole"),
        (BINDING, 5, "no roleRef"),
        (BINDING + "roleRef: {kind: Role, name: a}", 8, "must be ClusterRole"),
        (FIRST.replace("---", "data: {a: b}"), 5, "would silently overwrite the first"),
        (POD + "  name: a\nkind: Service", 9, "Is a --- missing"),
        (POD + "  name: a\n  namepsace: b", 9, "Did you mean namespace?"),
        (POD + "  name: a\n  namespace: ${NS}", 9, "not a valid namespace name"),
        (POD + "  name: a/b", 8, "would refuse the name"),
        (POD + "  labels: {}", 7, "no metadata.name"),
        ("replicas: 2", 5, "it has no kind"),
        ("Error: no such chart\n", 5, "it has no kind"),
        ("just words", 5, "plain text"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", 5, "kustomize build"),
        (POD + "  name: {{ .Release.Name }}", 8, HELM),
        (POD + '  name: "{{ .Release.Name }}-web"', 8, HELM),
        (POD + '  name: web-{{ include "name" . }}', 8, HELM),
        (POD + "  name: a\nspec: {containers: [{image: '{{ .Values.image }}'}]}", 9, HELM),
        ("{{- if .Values.enabled }}\n" + POD + "  name: a\n{{- end }}", 5, HELM),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_its_cause(job, text, line, said):
    result = command(*job, "-f", "-", stdin=FIRST + text)

    assert (result.exit_code, result.stdout) == (2, "")
    assert f"standard input, document 2, line {line}: " in result.stderr
    assert said in result.stderr


def test_a_mistake_in_json_has_its_own_line():
    text = json.dumps({"kind": "List", "items": [yaml.safe_load(RULE + "  resourceName: [a]")]}, indent=2)
    line = next(number for number, each in enumerate(text.splitlines(), 1) if "resourceName" in each)

    assert f"document 1, line {line}: " in command("generate", "-f", "-", "--subject", "jo", stdin=text).stderr


def test_a_chart_folder_is_recognised(tmp_path):
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: web\nversion: 1.0.0\n")

    assert "helm template" in command("generate", "-f", tmp_path, "--subject", "jo").stderr


def test_go_templates_in_data_and_exact_repeats_are_no_mistakes():
    text = FIRST.replace("---", "data: {alert: '{{ .Labels.job }} {{ .Values.x }}'}\n---")

    assert rbac_repair.generate(text * 2, subject="jo").ok


def test_one_name_is_two_objects_only_once_both_are_placed():
    text = FIRST + FIRST.replace("{name: a}", "{name: a, namespace: web}\ndata: {a: b}")

    assert rbac_repair.generate(text, subject="jo").ok
    with pytest.raises(rbac_repair.InputError, match="ConfigMap web/a"):
        rbac_repair.generate(text, subject="jo", namespace="web")


def test_render_only_warns_of_a_role_that_is_defined_twice():
    text = f"{RULE}---\n{RULE.replace('get', 'list')}"
    result = command("render", "-f", "-", stdin=text)

    assert (result.exit_code, "[defined-twice" in result.stderr) == (0, True)
    assert command("generate", "-f", "-", "--subject", "jo", stdin=text).exit_code == 2


def places_in(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places_in(value[key])


OBJECTS = list(objects_in(path.read_text() for path in sorted(FIXTURES.iterdir())))
WRONG = (None, "", "*", "a/b", "\ud800", 7, True, [], [None], [[]], ["a"], [{}], {}, {"a": None}, {"name": []})


@settings(max_examples=150)
@given(st.randoms(use_true_random=False))
def test_any_value_in_any_field_gives_roles_or_an_input_error(random):
    objects = copy.deepcopy(OBJECTS)
    parent, key = random.choice(list(places_in(objects)))
    parent[key] = random.choice(WRONG)
    with contextlib.suppress(rbac_repair.InputError):
        report = rbac_repair.generate(objects, subject="jo")
        assert all(format_report(report, name) for name in OBJECT_FORMATS + REPORT_FORMATS)
