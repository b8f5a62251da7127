"""The graph layer of the yaab SDK. The public API is in `yaab.graph` and `yaab.exceptions`."""

from ._distribution import __version__ as __version__
