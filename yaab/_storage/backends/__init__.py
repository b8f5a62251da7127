"""One saver for each kind of store."""
