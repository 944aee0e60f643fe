"""Finding refusals in text and saying what they mean, as pure functions."""
