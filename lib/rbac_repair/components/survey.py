"""The components among a cluster's workloads, with their roles rendered."""

from __future__ import annotations

from collections.abc import Iterable

from rbac_repair.components.pure.installation import Survey
from rbac_repair.components.pure.installations import installations_of
from rbac_repair.components.pure.recognition import configmaps_used, recognise
from rbac_repair.components.pure.rendering import check_syntax
from rbac_repair.components.pure.template_file import parse_component
from rbac_repair.components.templates import built_in_templates, template_files
from rbac_repair.model.mode import ServerFlags
from rbac_repair.model.objects import Obj
from rbac_repair.model.settings import Settings
from rbac_repair.rbac.evaluation.policy import Policy

__all__ = ["configmaps_used", "survey"]


def survey(workloads: Iterable[Obj], settings: Settings, policy: Policy, flags: ServerFlags | None = None) -> Survey:
    """`workloads` holds DaemonSets, Deployments and StatefulSets, with any ReplicaSets, Pods and ConfigMaps."""
    files = template_files(settings.templates) if settings.templates else {}
    components = [*settings.components, *(parse_component(name, text) for name, text in files.items())]
    settings.check_names(components)
    recognitions, findings = recognise(list(workloads), settings, components, policy, flags or ServerFlags())
    templates = {**built_in_templates(), **{component.name: component.template for component in components}}
    for component in components:
        check_syntax(templates, component.name)
    rendered = installations_of(recognitions, settings, templates)
    recognised = frozenset(recognised.workload for recognised in recognitions if recognised.workload)
    defined = frozenset(component.name for component in components)
    return Survey(rendered.installations, (*rendered.findings, *findings), recognised, defined)
