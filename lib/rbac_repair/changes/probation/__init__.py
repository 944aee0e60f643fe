"""Probation: giving a subject back what a removed binding gave it, once it turns out to need that."""
