"""From annotated objects to crops, frozen pairs, noise and batches."""
