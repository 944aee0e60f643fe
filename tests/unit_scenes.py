"""What the tests of the charm's units share."""

_RECORDS = ("rbac-repair-usage-", "rbac-repair-upkeep")


def writes_beside_the_record(plane, mark):
    """The service keeps the record of use, and notes when it last looked for expired grants."""
    return [each for each in plane.writes_since(mark) if not each.name.startswith(_RECORDS)]
