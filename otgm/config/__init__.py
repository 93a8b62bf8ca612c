"""The config: its keys, the layers that set them, and their merging."""
