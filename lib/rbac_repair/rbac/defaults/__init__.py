"""What has happened to the roles that Kubernetes and its distributions come with."""
