"""What a recording of pods keeps in the cluster, and clearing it away."""
