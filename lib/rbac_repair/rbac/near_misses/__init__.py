"""The rules and bindings that almost allow a refused request."""
