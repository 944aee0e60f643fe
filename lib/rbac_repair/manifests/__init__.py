"""What kubectl, Helm and the API server demand of whoever installs a manifest."""
