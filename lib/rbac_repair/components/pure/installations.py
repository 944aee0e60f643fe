"""One installation for each component and identity, with the needs of all its releases."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rbac_repair.components.pure.bindings import Binding, bindings_in
from rbac_repair.components.pure.installation import Installation, Survey
from rbac_repair.components.pure.ownership import marked
from rbac_repair.components.pure.recognised import Recognised
from rbac_repair.components.pure.releases import mismatch, release_of, releases_needed, title_of, unreadable
from rbac_repair.components.pure.rendering import VersionNeededError, render_template
from rbac_repair.model.command import Text
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import Obj, Ref, make_binding, make_role
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Finding
from rbac_repair.model.settings import Settings
from rbac_repair.model.subject import ALL_NODES, Subject
from rbac_repair.model.version import Version


class _Key(NamedTuple):
    component: str
    subject: Subject
    manual_step: Text


class _Share(NamedTuple):
    """What one recognised program adds to an installation."""

    recognised: Recognised
    version: Version | None = None
    binding: Binding | None = None


def installations_of(recognitions: Iterable[Recognised], settings: Settings, templates: Mapping[str, str]) -> Survey:
    shares: dict[_Key, list[_Share]] = defaultdict(list)
    findings: list[Finding] = []
    stated = settings.component_versions
    for recognised, wanted in [
        (each, one) for each in dict.fromkeys(recognitions) for one in releases_needed(each, stated)
    ]:
        version, bindings, warnings = _needs(recognised, wanted, templates)
        warnings = [*mismatch(recognised, stated), *warnings]
        findings += [warning for warning in warnings if warning not in findings]
        excluded = next((name for name in recognised.names if name in settings.exclude), "")
        manual_step = f"Take {excluded} out of exclude, or grant this yourself." if excluded else recognised.manual_step
        if bindings is None:
            shares[_Key(recognised.component, recognised.subject, warnings[-1].fix)].append(_Share(recognised))
        for binding in bindings or ():
            shares[_Key(recognised.component, binding.subject, manual_step)].append(
                _Share(recognised, version, binding)
            )
    # Two components can share an account, and then a role: each must ask for the same object.
    repaired = _objects(share for key in shares if not key.manual_step for share in shares[key])
    installations = [
        _installation(key, own, _objects(own) if key.manual_step else repaired) for key, own in shares.items()
    ]
    return Survey(tuple(installations), tuple(findings))


def _needs(
    recognised: Recognised, wanted: Version | None, templates: Mapping[str, str]
) -> tuple[Version | None, list[Binding] | None, list[Finding]]:
    """The release, its bindings and any warnings. Where the bindings cannot be known, the last warning says why."""
    if recognised.obstacle:
        return None, None, [recognised.obstacle]
    version, warnings = release_of(recognised, wanted)
    if wanted and not version:
        return None, None, warnings
    try:
        objects = render_template(templates, recognised, version)
    except VersionNeededError:
        return None, None, warnings or [unreadable(recognised)]
    return version, bindings_in(objects, recognised.subject, recognised.component), warnings


def _objects(shares: Iterable[_Share]) -> dict[Ref, Obj]:
    roles: dict[Ref, set[Permission]] = defaultdict(set)
    objects: dict[Ref, Obj] = {}
    served: dict[Ref, set[str]] = defaultdict(set)
    for recognised, (ref, subject, role, permissions) in (
        (each.recognised, each.binding) for each in shares if each.binding
    ):
        for each in (ref, role):
            served[each].add(recognised.component)
        made = make_binding(ref.name, role, [subject], namespace=ref.namespace, purpose="component")
        if objects.setdefault(ref, made) != made:
            raise InputError(f"Two templates define {ref} differently. Rename one.")
        if permissions is not None:
            roles[role] |= permissions
    for role, held in roles.items():
        objects[role] = make_role(role.name, held, namespace=role.namespace, purpose="component")
    return {ref: marked(obj, served[ref]) for ref, obj in objects.items()}


def _installation(key: _Key, shares: Sequence[_Share], objects: Mapping[Ref, Obj]) -> Installation:
    refs = dict.fromkeys(ref for share in shares if share.binding for ref in (share.binding.role, share.binding.ref))
    recognitions = [share.recognised for share in shares]
    versions = dict.fromkeys(map(str, sorted(share.version for share in shares if share.version)))
    details = dict.fromkeys(recognised.detail for recognised in recognitions if recognised.detail)
    title = f"{title_of(key.component)} {' and '.join(versions)}".strip()
    return Installation(
        component=key.component,
        name="nodes" if key.subject == ALL_NODES else key.subject.name,
        description=", ".join([title, *details]),
        objects=tuple(objects[ref] for ref in refs if ref in objects),
        workloads=tuple(sorted({recognised.workload for recognised in recognitions if recognised.workload})),
        groups=tuple(group for recognised in recognitions for group in recognised.groups),
        manual_step=key.manual_step,
    )
