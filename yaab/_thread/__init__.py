"""What a thread is and how it may change. Nothing here reads or writes a store."""
