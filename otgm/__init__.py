"""A reproducible benchmark suite for graph matching by optimal transport."""
