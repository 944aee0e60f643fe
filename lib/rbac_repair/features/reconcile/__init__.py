"""Checking a cluster, and repairing it with our own objects."""
