"""Typed state: what is stored is what pydantic makes of the same data."""
