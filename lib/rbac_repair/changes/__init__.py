"""What every change to a cluster goes through."""
