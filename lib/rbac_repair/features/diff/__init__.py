"""Who gains and loses what through a change."""
