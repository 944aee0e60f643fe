"""What `narrow` proposes as YAML, with a heading for each binding that says what to do with it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from rbac_repair.model.codes import Codes
from rbac_repair.model.objects import Obj
from rbac_repair.model.report import Report
from rbac_repair.output.manifests import to_yaml
from rbac_repair.output.safe import printable


def to_commit(report: Report, replaces: Callable[[Obj], str]) -> str:
    """`replaces` names the binding that an object takes the place of, if any."""
    errors = [each for each in report.findings if each.severity == "error"]
    managers = {each.details["binding"]: each.details["manager"] for each in errors if each.code == Codes.MANAGED}
    held_up = {each.details.get("binding") for each in errors if each.code != Codes.MANAGED}
    sections: dict[str, list[Obj]] = defaultdict(list)
    for obj in report.objects:
        sections[replaces(obj)].append(obj)

    def heading(binding: str) -> str:
        if not binding:
            return "# These belong to no one binding, and must be in place before any goes.\n" if managers else ""
        if binding not in managers:
            return f"# These replace {printable(binding)}, which narrow removes itself.\n" if managers else ""
        step = "Add the objects below where it is defined, and delete it there."
        if not held_up.isdisjoint((binding, None)):
            step = "Keep it until its other stops are dealt with, because its replacements may lack something."
        elif not sections[binding]:
            step = "Delete it where it is defined. It needs no replacement."
        return printable(f"# {binding} is managed by {managers[binding]}. {step}") + "\n"

    order = dict.fromkeys([*([""] if "" in sections else []), *managers, *sections])
    text, has_document = "", False
    for binding in order:
        objects = to_yaml(sections[binding])
        text += ("---\n" if has_document and objects else "") + heading(binding) + objects
        has_document |= bool(objects)
    return text
