"""From per-pair scores to figures that can be compared: metrics, intervals, `compare` and `check`."""
