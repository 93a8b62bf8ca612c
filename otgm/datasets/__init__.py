"""Where data come from: a file for each built-in set, and the readers of users' own files."""
