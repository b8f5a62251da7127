"""Deals out the shares of limits: a ledger in the store, and a gate in each process."""
