"""The one answer to "is this allowed?": the evaluator's, and the server's where that means something."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.access.source import Source
from rbac_repair.kube.reviews import review, review_self
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.mode import ObservedMode
from rbac_repair.model.report import Evidence, Finding, Mode
from rbac_repair.model.request import Request
from rbac_repair.model.subject import MASTERS
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.effective import effective_policy
from rbac_repair.rbac.evaluation.node_authorizer import Answer, NodeAuthorizer, node_name
from rbac_repair.rbac.evaluation.node_graph import Link
from rbac_repair.rbac.evaluation.policy import Policy

SAMPLE = 200
_AT_ONCE = 8


class Authorizer:
    """Reads from the source only what it has not been given, and only when a question calls for it."""

    def __init__(
        self,
        source: Source,
        *,
        mode: ObservedMode | None = None,
        stored: Policy | None = None,
        version: str | None = None,
        defaults: Defaults | None = None,
        for_caller: bool = False,
    ) -> None:
        """`for_caller` says that every question is about the caller, which anyone may ask."""
        self.source = source
        self._mode, self._stored, self._version, self._defaults = mode, stored, version, defaults
        self._review = review_self if for_caller else review
        self._answers: dict[Request, bool] = {}
        self._server_answers = True

    @cached_property
    def mode(self) -> ObservedMode:
        return self._mode or self.source.read_mode()

    @cached_property
    def version(self) -> str:
        return self.source.read_version() if self._version is None else self._version

    @cached_property
    def defaults(self) -> Defaults:
        return self._defaults or recorded_defaults(self.version)

    @cached_property
    def stored(self) -> Policy:
        return self._stored or self.source.read_policy()

    @cached_property
    def policy(self) -> Policy:
        """What RBAC judges by: today's policy, or where RBAC is not loaded, that after the switch."""
        return effective_policy(self.stored, self.mode, lambda: self.defaults)

    @cached_property
    def node(self) -> NodeAuthorizer:
        return NodeAuthorizer(self.version, self.defaults)

    def allows(self, request: Request) -> bool:
        """The server's answer if it has one, and otherwise ours. `evidence` says which."""
        allowed = self.server_allows(request)
        return self.predicts(request) if allowed is None else allowed

    @property
    def evidence(self) -> Evidence:
        return "confirmed" if self.source.live and self.mode.answers_count and self._server_answers else "predicted"

    def predicts(self, request: Request) -> bool:
        return MASTERS in request.groups or self.policy.allows(request) or self.node_allows(request)

    def answer(self, request: Request, on_node: str = "") -> Answer:
        """Under RBAC with Node. For a log's requests: the links that the answers name can then be read at once."""
        return MASTERS in request.groups or self.policy.allows(request) or self.node.answer_logged(request, on_node)

    def node_allows(self, request: Request) -> bool:
        if not node_name(request) or self.mode.node is False:
            return False
        answer = self.node.answer(request)
        return answer in (self.links([answer]) or ()) if isinstance(answer, Link) else answer

    def links(self, wanted: Collection[Link]) -> Collection[Link] | None:
        """At least those of the wanted links that exist; None if that cannot be known."""
        try:
            return self.source.read_links(wanted)
        except ClusterError:
            return None

    def ask_server(self, request: Request) -> bool:
        """Each question is put once. Raises ClusterError."""
        assert self.source.live, "a snapshot has no server"
        if request not in self._answers:
            self._answers[request] = self._review(self.source.live, request).allowed
        return self._answers[request]

    def server_allows(self, request: Request) -> bool | None:
        """None where there is no server to ask, its yes would prove nothing, or it has stopped answering."""
        try:
            return None if self.evidence == "predicted" else self.ask_server(request)
        except ClusterError:
            self._server_answers = False
            return None

    def confirm(self, requests: Iterable[Request], sample: int | None = None) -> dict[Request, bool]:
        """The server's answers for each yes of ours and a sample of the noes; for all only if it ever differs."""
        predicted = {request: self.policy.allows(request) for request in requests}
        if not predicted or self.evidence == "predicted":
            return {}
        # A wrong "allowed by now" is the worse mistake.
        ordered, first = (
            sorted(predicted, key=lambda each: not predicted[each]),
            max(sample or SAMPLE, sum(predicted.values())),
        )
        answers = self._ask_each(ordered[:first])
        differs = any(allowed != predicted[request] for request, allowed in answers.items())
        return answers | self._ask_each(ordered[first:] if differs else [])

    def _ask_each(self, requests: list[Request]) -> dict[Request, bool]:
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            answers = zip(requests, pool.map(self.server_allows, requests), strict=True)
            return {request: allowed for request, allowed in answers if allowed is not None}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @property
    def report_mode(self) -> Mode:
        return Mode() if self.mode.uncertainty else Mode(observed=self.mode.name, source=self.mode.source)

    @property
    def caveats(self) -> list[Finding]:
        if self.mode.refuses or self.mode.uncertainty:
            return []
        message = f"The API server runs {self.mode.name} and refuses nothing. This is what RBAC will say."
        return [Finding(Codes.NOT_ENFORCED, "info", message, evidence="confirmed")]
