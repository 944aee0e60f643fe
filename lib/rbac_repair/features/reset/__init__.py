"""Changing other people's objects, and taking that back."""
