"""Replacing a wide binding with the least roles for what was done through it."""
