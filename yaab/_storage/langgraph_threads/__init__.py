"""Keeps LangGraph's threads, each as one chain of ours. Nothing here imports LangGraph.

Each call that LangGraph makes is one record, so a write never has to read. `layout` has what a
record holds, `reading` gathers records into checkpoints, `threads` shares a process's writes and
remembers its last ones, and `rewriting` copies and removes checkpoints.
"""
