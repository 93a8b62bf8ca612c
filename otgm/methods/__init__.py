"""OTGM, and our variants of it."""
