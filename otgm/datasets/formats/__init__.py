"""The annotation files that users bring. Each format's `read(path)` gives a `LabelFile`."""
