"""The savers. `yaab.graph.checkpoint` is their public home."""
