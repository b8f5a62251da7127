"""Times runs that need no caller, beside DBOS and Temporal: `python -m benchmarks.background`."""
