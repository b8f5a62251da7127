"""Threads in Postgres."""
