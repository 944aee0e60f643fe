"""The roles that it takes to install a manifest, and those that its workloads need."""
