"""The only code that talks to a cluster. The Kubernetes client is slow to import, so it is loaded late."""
