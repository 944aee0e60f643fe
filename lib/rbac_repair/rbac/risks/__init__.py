"""Which permissions are dangerous, and why."""
