"""The sentence with which an API server refuses a request."""
