"""What a run stores so that it can be finished or taken back."""
