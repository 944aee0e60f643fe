"""A cluster's policy and inventory as values."""
