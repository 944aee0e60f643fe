"""The least roles for what an audit log shows."""
