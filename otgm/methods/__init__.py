"""OTGM, and our variant of it."""
