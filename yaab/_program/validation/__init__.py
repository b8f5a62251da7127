"""Puts what is written to a state through pydantic. Only graphs that need it import it."""
