"""A durable graph runtime. The public API is in `graph`, `exceptions` and `langgraph`."""

import sys
from typing import TYPE_CHECKING

from . import _distribution, _upstream_names
from ._distribution import __version__ as __version__

# As `yaab`, this package stands where upstream's would. A type checker would take a `__getattr__`
# to mean that every name exists.
if _distribution.PACKAGE == "yaab" and not TYPE_CHECKING:
    __getattr__ = _upstream_names.refuse_attribute
    sys.meta_path.append(_upstream_names.Finder)
