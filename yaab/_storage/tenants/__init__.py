"""Finds threads and questions by their labels, and erases them. Only those who do import this."""
