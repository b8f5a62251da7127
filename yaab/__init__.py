"""The graph layer of the yaab SDK. The public API is in `yaab.graph` and `yaab.exceptions`."""

__version__ = "0.6.0.dev0"
