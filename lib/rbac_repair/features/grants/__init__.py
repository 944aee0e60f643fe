"""Permission requests and timed grants."""
