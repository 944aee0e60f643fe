"""The generated roles are enough, and nothing in them can be spared."""

import re

import pytest

import rbac_repair
from installing import FIXTURES, MODES, USER, WHOLE_LIFE, Installer, granted
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.least_roles import least_roles


def attempt(plane, text, mode, lifecycle, without=None):
    """kubectl's first complaint when it holds the generated permissions but the one at this position."""
    objects = rbac_repair.generate(text, subject=USER, apply=mode, lifecycle=lifecycle).objects
    held = [each for number, each in enumerate(sorted(granted(objects))) if number != without]
    plane.apply(
        [obj for obj in objects if obj["kind"] == "Namespace"], least_roles(Subject("User", USER), held, "held")
    )
    complaint = Installer(plane, mode).live(text, delete="delete" in lifecycle, wait=False)
    plane.reset()
    return complaint


def only_waits(permission, mode, text):
    """With --wait=false these are never asked for."""
    verbs = ("list", "watch", "get") if mode == "server" else ("list", "watch")
    return permission.verb in verbs and bool(permission.name) and permission not in granted(text)


def is_about(permission, complaint):
    """Whether the step failed for want of this very permission, and not for any other reason."""
    verb, resource = permission.verb, permission.resource
    not_held = complaint.partition("not currently held")[2]
    if verb == "bind":
        # The server hides a role that the caller may not bind and that does not exist yet.
        return bool(not_held) or bool(re.search(r'rolebindings\S* "[^"]+" not found', complaint))
    if verb == "escalate":
        return bool(not_held) or "to use the aggregationrule" in complaint
    if "paramref: forbidden" in complaint:
        # A policy's binding takes `get` on its parameters, and on everything if the policy was not created.
        return verb == "get" or resource == "validatingadmissionpolicies"
    refused = f'cannot {verb} resource "{resource}"' in complaint
    return refused or (f'"{verb}"' in not_held and f'"{resource or permission.path}"' in not_held)


@pytest.mark.parametrize(
    ("name", "mode", "lifecycle"),
    [
        *(("shop", mode, WHOLE_LIFE) for mode in MODES),
        *(("awkward-roles", mode, "install,upgrade") for mode in MODES),
        ("admission", "server", "install,upgrade"),
        ("gateway", "server", "install,upgrade"),
        ("typed-list", "server", "install,upgrade"),
    ],
)
@pytest.mark.matrix_except(name=["typed-list"])
def test_taking_away_any_one_permission_makes_a_step_fail(plane, name, mode, lifecycle):
    text = (FIXTURES / f"{name}.yaml").read_text()
    permissions = sorted(granted(rbac_repair.generate(text, subject=USER, apply=mode, lifecycle=lifecycle).objects))
    assert attempt(plane, text, mode, lifecycle) == ""

    for number, permission in enumerate(permissions):
        if "delete" not in lifecycle or not only_waits(permission, mode, text):
            # A new group each time, since discovery remembers a deleted CRD for a moment.
            fresh = text.replace("example.com", f"example{number}.com")
            complaint = attempt(plane, fresh, mode, lifecycle, without=number).lower()
            assert is_about(permission, complaint), (permission, complaint)
