"""The queue of permission requests."""
