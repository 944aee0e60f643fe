"""Grants as they are stored, and when they end."""
