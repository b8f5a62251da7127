"""Runs a graph on a thread: the step, its tasks, and the drivers that wait for them."""
