"""One recording of a namespace, and the objects that it keeps in the cluster.

Its anchor is a ClusterRole without rules, made first and deleted last. `check` reads those anyway, and no tenant can
write one.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import PREFIX, Obj, Ref, annotations_of, is_ours, make_role, our_labels
from rbac_repair.model.stored import Moment, read_record, record_text

PURPOSE = "record"
NAME_LABEL = "kubernetes.io/metadata.name"
_RECORD = "rbac-repair/recording"
_FORMAT = 1
_ANCHOR = re.compile(rf"{PREFIX}record:([a-z0-9-]+):([0-9a-f]+)")


class Terms(msgspec.Struct, frozen=True, kw_only=True):
    """Where the relay listens, and until when."""

    version: int
    address: str
    port: int
    until: Moment

    @property
    def place(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


def terms_of(address: str, port: int, until: Moment) -> Terms:
    return Terms(version=_FORMAT, address=address, port=port, until=until)


@dataclass(frozen=True)
class Session:
    namespace: str
    id: str
    terms: Terms | None = None
    """None if the anchor's record is damaged or of a later format."""

    @property
    def anchor(self) -> Ref:
        return Ref("ClusterRole", "", f"{PREFIX}record:{self.namespace}:{self.id}")

    @property
    def config_map(self) -> Ref:
        return Ref("ConfigMap", self.namespace, f"rbac-repair-record-{self.id}")

    @property
    def webhook(self) -> Ref:
        # Mutating webhooks are called in the order of their configurations' names.
        return Ref("MutatingWebhookConfiguration", "", f"zzzz-rbac-repair-record-{self.namespace}-{self.id}")


def sessions_in(rbac_objects: Iterable[Obj]) -> list[Session]:
    sessions = []
    for obj in rbac_objects:
        named = obj["kind"] == "ClusterRole" and _ANCHOR.fullmatch(Ref.of(obj).name)
        if named and is_ours(obj, PURPOSE):
            terms = None
            with suppress(InputError):
                terms = read_record(annotations_of(obj).get(_RECORD), Terms, _FORMAT, named[0])
            sessions.append(Session(named[1], named[2], terms))
    return sessions


def objects_of(session: Session, terms: Terms, path: str, certificate: bytes, authorities: str) -> list[Obj]:
    """In the order to create them. Pods trust the relay's `certificate`, and the cluster's `authorities` as before."""
    anchor = make_role(session.anchor.name, (), purpose=PURPOSE)
    anchor["metadata"]["annotations"] = {_RECORD: record_text(terms)}
    config_map = {**_head("v1", session.config_map), "data": {"ca.crt": certificate.decode() + authorities}}
    rule = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    webhook = {
        "name": "record.rbac-repair.invalid",
        "clientConfig": {"url": f"https://{terms.place}{path}", "caBundle": base64.b64encode(certificate).decode()},
        "rules": [{**rule, "scope": "Namespaced"}],
        "namespaceSelector": {"matchLabels": {NAME_LABEL: session.namespace}},
        "failurePolicy": "Ignore",
        "timeoutSeconds": 3,
        "sideEffects": "None",
        "reinvocationPolicy": "IfNeeded",
        "admissionReviewVersions": ["v1"],
    }
    return [anchor, config_map, {**_head("admissionregistration.k8s.io/v1", session.webhook), "webhooks": [webhook]}]


def _head(api: str, ref: Ref) -> Obj:
    place = {"namespace": ref.namespace} if ref.namespace else {}
    return {"apiVersion": api, "kind": ref.kind, "metadata": {"name": ref.name, **place, "labels": our_labels(PURPOSE)}}
