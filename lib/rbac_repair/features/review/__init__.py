"""Who can become cluster admin, and what nobody uses."""
