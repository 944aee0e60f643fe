"""Paths from one identity to cluster admin."""
