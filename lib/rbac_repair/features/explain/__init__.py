"""The cause and the fix of a refusal."""
