"""Parsers and plans, which touch no file, process or network."""
