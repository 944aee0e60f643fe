"""Getting back in when the cluster refuses its admin."""
