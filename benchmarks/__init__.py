"""Measures yaab.graph against its peers. Run `python -m benchmarks --help` in the checkout."""
