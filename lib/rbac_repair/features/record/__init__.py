"""What a running program asks of the API server."""
