"""Network parts that all methods share."""
