"""Whether each of many requests is allowed today, with few access reviews."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from rbac_repair.model.report import Evidence
from rbac_repair.model.request import Request
from rbac_repair.sources.judge import Judge

MOST_REVIEWS = 200
_AT_ONCE = 8


class Verdicts:
    """The server confirms each yes and a sample of the noes; the rest only if it ever differs from the evaluator."""

    def __init__(self, judge: Judge, requests: Iterable[Request]) -> None:
        self._judge = judge
        self._confirmed: dict[Request, bool] = {}
        predicted = {request: judge.policy.allows(request) for request in requests}
        if not predicted or judge.evidence == "predicted":
            return
        # A wrong "allowed by now" is the worse mistake.
        ordered = sorted(predicted, key=lambda each: not predicted[each])
        first = max(MOST_REVIEWS, sum(predicted.values()))
        self._ask(ordered[:first])
        if any(allowed != predicted[request] for request, allowed in self._confirmed.items()):
            self._ask(ordered[first:])

    def allows(self, request: Request) -> bool:
        return self._confirmed[request] if request in self._confirmed else self._judge.predicts(request)

    def evidence(self, *requests: Request) -> Evidence:
        return "confirmed" if all(each in self._confirmed for each in requests) else "predicted"

    def _ask(self, requests: list[Request]) -> None:
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            answers = zip(requests, pool.map(self._judge.server_allows, requests), strict=True)
            self._confirmed |= {request: allowed for request, allowed in answers if allowed is not None}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
