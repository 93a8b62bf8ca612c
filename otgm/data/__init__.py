"""Data sets: where they come from, how they are read, and their frozen pairs."""
