"""What the tests of the charm's units share."""


def writes_beside_the_record(plane, mark):
    return [each for each in plane.writes_since(mark) if not each.name.startswith("rbac-repair-usage-")]
