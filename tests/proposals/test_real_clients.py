"""Real programs work for a day, get roles from that day's log, and go on working under new names."""

import sys

import pytest

from real_clients import migration_trial, narrowing_trial
from real_clients.scheduling import FITS_NO_NODE

pytestmark = [pytest.mark.cluster, pytest.mark.matrix]
TOOL = [sys.executable, "-m", "rbac_repair"]
DONE = ([], "")


def outcome(each):
    return list(each.refused), each.unfinished


def test_narrowed_clients_do_a_second_day_with_little_more_than_upstream_gives_them():
    results = narrowing_trial(TOOL)
    assert {name: each.narrowing.failure for name, each in results.items() if each.narrowing.failure} == {}
    assert {name: outcome(each.same_work) for name, each in results.items()} == dict.fromkeys(results, DONE)
    rare = [results["scheduler"].rare[FITS_NO_NODE], *results["helm"].rare.values(), *results["ci"].rare.values()]
    assert list(map(outcome, rare)) == len(rare) * [DONE]
    assert all(len(each.granted) <= 1.5 * len(each.upstream) for each in results.values() if each.upstream)
    assert {name: set(each.unused_risky) for name, each in results.items() if each.unused_risky} == {
        "scheduler": {"patch pods/status"},
        "helm": {"get secrets", "delete secrets"},
        "ci": {"patch deployments.apps", "patch services"},
        "previews": {"patch configmaps", "patch deployments.apps", "patch services"},
    }


def test_a_migration_gives_yaml_that_a_person_can_review_and_that_serves_the_next_day():
    migration = migration_trial(TOOL)
    days = migration.second_day.values()
    outcomes = [outcome(each) for day in days for each in (day.same_work, *day.rare.values())]
    assert outcomes == len(outcomes) * [DONE]
    assert len(migration.yaml.splitlines()) <= 340
