"""`as_node`, which runs a LangGraph graph as a guest of one of ours. See _run/hosting.py."""
