"""What is kept on disk, and how it is keyed. Nothing here changes a result, so no run's key holds it."""
