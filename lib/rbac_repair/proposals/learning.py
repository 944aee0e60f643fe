"""From a client's requests to its job: the rules on reach and companions, within the limits on risk."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from rbac_repair.model.permission import Need, Permission, uncovered
from rbac_repair.model.request import Request, in_order
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.companions import IfRisky, companions
from rbac_repair.proposals.habits import Habits
from rbac_repair.proposals.reach import NEW_NAMESPACES, names_an_identity, why_any_name, why_everywhere
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.evaluation.widening import ANY_NAME, Step, Widened, Withheld, is_changing, twin_reason, widen
from rbac_repair.rbac.risks.table import risk_of

EVERY_NAMESPACE = "in every namespace"
Key = tuple[Subject, Permission]


@dataclass(frozen=True, kw_only=True)
class Background:
    """What is known beside the needs."""

    requests: Collection[Request] = ()
    """What the callers were seen to ask, whatever allowed it."""
    whole: bool = False
    """Whether that is all their work, and not only what was refused."""
    policy: Policy | None = None
    """The roles that may fit, and the access that needs no new rule."""
    shelf: Policy | None = None
    """The roles that may fit, and whom they are bound to, where `policy` does not show all of that."""
    ceiling: Collection[Permission] | None = None
    """What nothing may go beyond."""
    new_namespaces: Collection[Subject] = ()
    """Those who are to work in any namespace that they create."""
    holders: Mapping[Key, Subject] = field(default_factory=dict)
    """The groups that are to get callers' permissions."""
    teams: bool = True
    """Whether what people have in common may go to their group."""
    scripts: bool = False
    """Whether the callers are known not to be people, who would look at other things tomorrow."""

    @cached_property
    def admits(self) -> Callable[[Permission], bool]:
        return cache(lambda permission: self.ceiling is None or not uncovered([permission], self.ceiling))


class Jobs(NamedTuple):
    widened: dict[Key, Widened]
    habits: dict[Subject, Habits]


def learn(needs: Collection[Need], background: Background | None, *, allow_risky: bool, exact: bool = False) -> Jobs:
    """What to grant for each need, so that its subject can go on with the same work."""
    habits, widened = habits_of(needs, background or Background()), widen(needs, exact=exact)
    if background and not exact:
        learners = {subject: _Learner(each, background, allow_risky) for subject, each in habits.items()}
        for (subject, seen), plain in widened.items():
            if not (subject.is_node or seen.path):
                widened[subject, seen] = learners[subject].widened(seen, plain)
    return Jobs(widened, habits)


def habits_of(needs: Iterable[Need], background: Background) -> dict[Subject, Habits]:
    """A caller counts as in a group only if it always was."""
    seen: dict[Subject, set[Permission]] = defaultdict(set)
    groups: dict[Subject, set[tuple[str, ...]]] = defaultdict(set)
    for subject, permission, _ in needs:
        seen[subject].add(permission)
    by_user = {subject.user: subject for subject in seen}
    for request in background.requests:
        if caller := by_user.get(request.user):
            seen[caller].add(Permission.of(request))
            groups[caller].add(request.groups)
    always = {subject: set.intersection(*map(set, each)) for subject, each in groups.items()}
    habits = partial(Habits, whole=background.whole, is_script=background.scripts)
    return {subject: habits(subject, asked, always.get(subject, ())) for subject, asked in seen.items()}


def work_in_new_namespaces(background: Background) -> list[Request]:
    """What the chosen clients did in namespaces of their own making, and may not yet do in every namespace."""
    chosen, policy = {subject.user: subject for subject in background.new_namespaces}, background.policy
    theirs = in_order(each for each in background.requests if each.user in chosen)
    habits = habits_of((Need(chosen[each.user], Permission.of(each)) for each in theirs), background)
    there = (each for each in theirs if each.namespace in habits[chosen[each.user]].made_namespaces)
    return [each for each in there if not (policy and policy.allows(replace(each, name="", namespace="")))]


class _Learner:
    def __init__(self, habits: Habits, background: Background, allow_risky: bool) -> None:
        self._habits, self._subject = habits, habits.subject
        self._background, self._allow_risky = background, allow_risky
        self._with_companions = cache(self._accompanied)

    def widened(self, seen: Permission, plain: Widened) -> Widened:
        """`plain` is what it takes to make the request again, whoever makes it."""
        steps: list[Step] = []
        withheld = []
        why_unpinned = next((step.why for step in plain.steps if step.reach), "")
        for step in (each for each in self._reaches(seen, why_unpinned) if self._background.admits(each.permission)):
            # A rule for a name that will never come again would allow nothing.
            repeats = step.reach == ANY_NAME and is_changing(seen.name)
            if self._allow_risky or repeats or not risk_of(step.permission):
                steps.append(step)
                break
            withheld.append(Withheld(step, True))
        given = steps[0].permission if steps else seen
        for twin in plain.permissions[1:]:
            permission = given._replace(verb=twin.verb)
            # A list may do without its watch, and the whole of a client's work would show that it does not.
            is_spare = twin.verb == "watch" and self._background.whole and risk_of(permission)
            if not is_spare and self._is_open(permission):
                steps.append(Step(self._subject, permission, twin_reason(twin)))
        more, refused = self._with_companions(given, seen.namespace)
        permissions = dict.fromkeys((given, *(step.permission for step in (*steps, *more))))
        return Widened(tuple(permissions), (*steps, *more), (*withheld, *refused))

    def _reaches(self, seen: Permission, why_unpinned: str) -> Iterator[Step]:
        """The widest first."""
        is_chosen = self._subject in self._background.new_namespaces and seen.namespace in self._habits.made_namespaces
        if why := NEW_NAMESPACES if is_chosen else why_everywhere(self._habits, seen):
            name = seen.name if names_an_identity(seen) else ""
            yield Step(self._subject, seen._replace(name=name, namespace=""), why, EVERY_NAMESPACE)
        if why := why_unpinned or why_any_name(self._habits, seen):
            yield Step(self._subject, seen._replace(name=""), why, ANY_NAME)

    def _accompanied(self, given: Permission, place: str) -> tuple[list[Step], list[Withheld]]:
        steps, withheld = [], []
        for permission, why, if_risky in companions(self._habits, given, place):
            if permission == given or not self._is_open(permission):
                continue
            step, with_consent = Step(self._subject, permission, why), if_risky is IfRisky.WITH_CONSENT
            if not risk_of(permission) or if_risky is IfRisky.KEEP or (with_consent and self._allow_risky):
                steps.append(step)
            elif if_risky is not IfRisky.DROP:
                withheld.append(Withheld(step, with_consent))
        return steps, withheld

    def _is_open(self, permission: Permission) -> bool:
        """Whether it may be given, and is not held already."""
        policy = self._background.policy
        return self._background.admits(permission) and not (policy and policy.holds(self._subject, permission))
