"""Who can do what, and snapshots to ask that of."""
