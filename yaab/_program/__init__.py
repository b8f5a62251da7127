"""What `compile` makes of a graph: its topology, reducers, schemas and policies."""
