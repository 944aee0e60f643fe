"""From needs to roles, as pure functions."""
