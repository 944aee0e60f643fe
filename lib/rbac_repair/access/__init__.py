"""A cluster or a snapshot behind one protocol, and the authorizer that answers for it."""
