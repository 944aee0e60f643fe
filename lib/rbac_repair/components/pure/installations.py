"""From sightings to installations: one for each component and identity, with the needs of all its releases."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rbac_repair.components.pure.bindings import Binding, bindings_in
from rbac_repair.components.pure.installation import Installation, Survey
from rbac_repair.components.pure.ownership import marked
from rbac_repair.components.pure.recognised import Sighting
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
    """What one sighting adds to an installation."""

    sighting: Sighting
    version: Version | None = None
    binding: Binding | None = None


def installations_of(sightings: Iterable[Sighting], settings: Settings, templates: Mapping[str, str]) -> Survey:
    shares: dict[_Key, list[_Share]] = defaultdict(list)
    findings: list[Finding] = []
    stated = settings.component_versions
    for sighting, wanted in [(each, one) for each in dict.fromkeys(sightings) for one in releases_needed(each, stated)]:
        version, bindings, warnings = _needs(sighting, wanted, templates)
        warnings = [*mismatch(sighting, stated), *warnings]
        findings += [warning for warning in warnings if warning not in findings]
        excluded = next((name for name in sighting.names if name in settings.exclude), "")
        manual_step = f"Take {excluded} out of exclude, or grant this yourself." if excluded else sighting.manual_step
        if bindings is None:
            shares[_Key(sighting.component, sighting.subject, warnings[-1].fix)].append(_Share(sighting))
        for binding in bindings or ():
            shares[_Key(sighting.component, binding.subject, manual_step)].append(_Share(sighting, version, binding))
    # Two components can share an account, and then a role: each must ask for the same object.
    repaired = _objects(share for key in shares if not key.manual_step for share in shares[key])
    installations = [
        _installation(key, own, _objects(own) if key.manual_step else repaired) for key, own in shares.items()
    ]
    return Survey(tuple(installations), tuple(findings))


def _needs(
    sighting: Sighting, wanted: Version | None, templates: Mapping[str, str]
) -> tuple[Version | None, list[Binding] | None, list[Finding]]:
    """The release, its bindings and any warnings. Where the bindings cannot be known, the last warning says why."""
    if sighting.obstacle:
        return None, None, [sighting.obstacle]
    version, warnings = release_of(sighting, wanted)
    if wanted and not version:
        return None, None, warnings
    try:
        objects = render_template(templates, sighting, version)
    except VersionNeededError:
        return None, None, warnings or [unreadable(sighting)]
    return version, bindings_in(objects, sighting.subject, sighting.component), warnings


def _objects(shares: Iterable[_Share]) -> dict[Ref, Obj]:
    roles: dict[Ref, set[Permission]] = defaultdict(set)
    objects: dict[Ref, Obj] = {}
    served: dict[Ref, set[str]] = defaultdict(set)
    for sighting, (ref, subject, role, permissions) in (
        (each.sighting, each.binding) for each in shares if each.binding
    ):
        for each in (ref, role):
            served[each].add(sighting.component)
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
    sightings = [share.sighting for share in shares]
    versions = dict.fromkeys(map(str, sorted(share.version for share in shares if share.version)))
    details = dict.fromkeys(sighting.detail for sighting in sightings if sighting.detail)
    title = f"{title_of(key.component)} {' and '.join(versions)}".strip()
    return Installation(
        component=key.component,
        name="nodes" if key.subject == ALL_NODES else key.subject.name,
        description=", ".join([title, *details]),
        objects=tuple(objects[ref] for ref in refs if ref in objects),
        workloads=tuple(sorted({sighting.workload for sighting in sightings if sighting.workload})),
        groups=tuple(group for sighting in sightings for group in sighting.groups),
        manual_step=key.manual_step,
    )
