"""Roles as the marker comments from which controller-gen makes an operator's role."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from rbac_repair.model.objects import BINDING_KINDS, ROLE_KINDS, Obj, Ref, role_of, subjects_of
from rbac_repair.model.permission import Rule

_ARGUMENTS = {
    "apiGroups": "groups",
    "resources": "resources",
    "resourceNames": "resourceNames",
    "nonResourceURLs": "urls",
    "verbs": "verbs",
}
# controller-gen reads a marker with Go's scanner, so whatever could look like a number or a comment is quoted.
_BARE = re.compile(r"\*|/?[A-Za-z]\w*(?:[-./][A-Za-z]\w*)*", re.ASCII)


def to_markers(objects: Iterable[Obj]) -> str:
    """Markers name no subject, so where the roles are for several, a comment heads the markers of each."""
    manifest = list(objects)
    holders: dict[Ref, set[str]] = {}
    for obj in manifest:
        holders.setdefault(role_of(obj), set()).update(map(str, subjects_of(obj)))
    everyone = {subject for subjects in holders.values() for subject in subjects}
    sections: dict[str, dict[str, None]] = {}
    for obj in manifest:
        ref = Ref.of(obj)
        if ref.kind in ROLE_KINDS:
            names = ", ".join(map(_quoted, sorted(holders.get(ref, ())))) if len(everyone) > 1 else ""
            lines = sections.setdefault(f"// For {names}:\n" if names else "", {})
            lines |= dict.fromkeys(_marker(rule, ref.namespace) for rule in obj.get("rules") or ())
    made = set(map(Ref.of, manifest))
    existing = (obj for obj in manifest if obj.get("kind") in BINDING_KINDS and role_of(obj) not in made)
    notes = "".join(map(_binding_note, existing))
    return "\n".join(filter(None, [*(heading + "".join(lines) for heading, lines in sections.items()), notes]))


def _binding_note(binding: Obj) -> str:
    role, namespace = role_of(binding), Ref.of(binding).namespace
    subjects = ", ".join(_quoted(str(each)) for each in subjects_of(binding))
    where = f"in {_quoted(namespace)}" if namespace else "cluster-wide"
    return f"// No marker can say this: also bind the {role.kind} {_quoted(role.name)} to {subjects} {where}.\n"


def _marker(rule: Rule, namespace: str) -> str:
    return f"// +kubebuilder:rbac:{','.join(_arguments(rule, namespace))}\n"


def _arguments(rule: Rule, namespace: str) -> Iterator[str]:
    for key, name in _ARGUMENTS.items():
        if rule.get(key):
            yield f"{name}={';'.join(map(_word, rule[key]))}"
    if namespace:
        yield f"namespace={_word(namespace)}"


def _word(text: str) -> str:
    return text if _BARE.fullmatch(text) else _quoted(text)


def _quoted(text: str) -> str:
    """As a string in Go."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in escaped) + '"'
