"""Real programs work for a day with full access, get the roles that the tool proposes, and work for another day."""

from real_clients.migration import migration_trial
from real_clients.narrowing import narrowing_trial

__all__ = ["migration_trial", "narrowing_trial"]
