import argparse

from benchmarks import campaign, clusters, explaining, hooks, installs, lasting, logs, measure, watcher

ROWS = {
    row.__name__: row
    for row in (
        clusters.check,
        clusters.repair,
        clusters.queries,
        clusters.review,
        logs.audit,
        logs.forecast,
        explaining.explain,
        installs.install,
        installs.generate,
        lasting.lasting,
        campaign.campaign,
        watcher.intake,
        watcher.record,
        hooks.hook,
        logs.start,
    )
}

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of {', '.join(ROWS)}; all by default")
parser.add_argument("--quick", action="store_true", help="leave out the runs at ten times the size")
arguments = parser.parse_args()
if unknown := set(arguments.rows) - ROWS.keys():
    parser.error(f"no such row: {', '.join(unknown)}")
for name in arguments.rows or ROWS:
    ROWS[name](scale=not arguments.quick)
if measure.missed:
    raise SystemExit(f"Missed: {'; '.join(measure.missed)}")
