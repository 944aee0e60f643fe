"""The webhook's answers."""

from __future__ import annotations

import base64
import json
import secrets
from collections import defaultdict

from rbac_repair.changes.recordings.pure.injection import injection, mounts_a_token
from rbac_repair.changes.recordings.pure.session import Session, Terms
from rbac_repair.changes.recordings.pure.workloads import name_of, workload_of
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.pods import account_of

_MOST_NAMES = 1000


class Webhook:
    """Admits every pod, and changes those that it can record."""

    def __init__(self, session: Session, terms: Terms, *, may_strand: bool = False) -> None:
        self.path = f"/rbac-repair/{secrets.token_hex(16)}"
        """Only the API server is told it."""
        self.was_called = False
        self.is_closing = False
        self.injected: set[tuple[str, Ref]] = set()
        """The service account's name and the workload, of each pod that was changed."""
        self.passed_over: set[tuple[str, Ref]] = set()
        """The same, of each pod that has a token and was left alone."""
        self._left_alone: dict[str, str] = {}
        self._session, self._terms, self._may_strand = session, terms, may_strand

    @property
    def left_alone(self) -> dict[str, list[str]]:
        """Pods, by the reason."""
        by_reason = defaultdict(list)
        for name, why in sorted(self._left_alone.items()):
            by_reason[why].append(name)
        return by_reason

    def answer(self, review: Obj) -> Obj:
        request, response = review["request"], {"uid": review["request"]["uid"], "allowed": True}
        self.was_called = True
        if request["namespace"] == self._session.namespace and not self.is_closing:
            pod = request["object"]
            relay = self._session.config_map.name, self._terms.address, self._terms.port
            patch, why_not = injection(pod, *relay, may_strand=self._may_strand)
            if patch:
                response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
            if not request.get("dryRun"):
                self._note(pod, why_not)
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

    def _note(self, pod: Obj, why_not: str) -> None:
        name, source = name_of(pod), (account_of(pod).name, workload_of(pod, self._session.namespace))
        if not why_not:
            self._left_alone.pop(name, None)
            self.injected.add(source)
        elif len(self._left_alone) < _MOST_NAMES:
            self._left_alone[name] = why_not
        if why_not and mounts_a_token(pod) and len(self.passed_over) < _MOST_NAMES:
            self.passed_over.add(source)
