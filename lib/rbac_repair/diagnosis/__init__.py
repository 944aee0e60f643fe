"""What is wrong in a cluster, and whom a change would harm."""
