"""Carries signals between the processes that share a durable store.

A message is a line of words: its sender's name, and a short hash of each topic that it announces.
Every listener gets every message, so subscribing to a topic costs the store nothing. A message
with no topic is a probe, by which a listener learns that it can hear.
"""
