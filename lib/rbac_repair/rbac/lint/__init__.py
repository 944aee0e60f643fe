"""Roles and bindings that the API server accepts, and that do not do what they say."""
