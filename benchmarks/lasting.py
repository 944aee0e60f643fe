"""The row on whether proposed roles still serve real programs on the next day."""

from benchmarks.measure import TOOL, verdict
from real_clients import migration_trial, narrowing_trial
from real_clients.scheduling import FITS_NO_NODE, Scheduler

_COLUMNS = "{:<14}{:>8}{:>6}{:>9}{:>10}{:>14}{:>11}"
_EXAMPLES = 3


def lasting(scale):
    """The trials have one size."""
    results = narrowing_trial([TOOL])
    _print_table(results)
    _print_days(results)
    wide = [name for name, result in results.items() if result.narrowing.failure]
    verdict("narrow: clients left as cluster-admin", len(wide), at_most=0, unit="", detail=", ".join(wide))
    _judge("narrow, the same work", [result.same_work for result in results.values()])
    _judge(f"narrow, {FITS_NO_NODE}", [results[Scheduler.name].rare[FITS_NO_NODE]])
    ratios = {name: len(each.granted) / len(each.upstream) for name, each in results.items() if each.upstream}
    widest = max(ratios, key=ratios.get)
    verdict("narrow: granted against upstream, at worst", ratios[widest], at_most=1.5, detail=widest)

    migration = migration_trial([TOOL])
    _print_days(migration.second_day)
    verdict("migration: lines of YAML", len(migration.yaml.splitlines()), at_most=330, unit="")
    days = migration.second_day.values()
    _judge("migration, the next day", [outcome for day in days for outcome in (day.same_work, *day.rare.values())])


def _judge(work, outcomes):
    verdict(f"{work}: refusals", sum(len(each.refused) for each in outcomes), at_most=0, unit="")
    # A client that does nothing is refused nothing.
    verdict(f"{work}: unfinished", sum(bool(each.unfinished) for each in outcomes), at_most=0, unit="")


def _print_table(results):
    print(_COLUMNS.format("client", "refused", "seen", "granted", "upstream", "risky, unseen", "new risks"))
    for name, result in results.items():
        lists = result.same_work.refused, result.seen, result.granted, result.upstream
        counts = ("-" if each is None else len(each) for each in (*lists, result.unused_risky, result.new_risks))
        print(_COLUMNS.format(name, *counts))
    for name, result in results.items():
        notes = {
            "narrow stopped with": ", ".join(result.narrowing.stops),
            "narrow failed": result.narrowing.failure,
            "risky, unseen": ", ".join(result.unused_risky),
            "new risks": ", ".join(result.new_risks),
        }
        for title, text in notes.items():
            if text:
                print(f"{name}: {title}: {text}")


def _print_days(days):
    print(f"\n{'client':<14}{'second day':<34}{'refused':>8}  done")
    for name, day in days.items():
        for label, (refused, unfinished) in {"the same work": day.same_work, **day.rare}.items():
            examples = "; ".join(refused[:_EXAMPLES]) or unfinished.strip().rpartition("\n")[2]
            print(f"{name:<14}{label:<34}{len(refused):>8}  {'no' if unfinished else 'yes':<6}{examples}".rstrip())
    print(flush=True)
