"""What this copy of the source is installed as. Messages that name a command or an import use it.

What is stored or reported, such as tables, class names, loggers and spans, says `yaab` in both.
"""

__version__ = "0.6.0.dev0"

#: `yaab`, or `yaab_graph` beside upstream's `yaab`.
PACKAGE = __name__.rpartition(".")[0]
COMMAND = PACKAGE.replace("_", "-")
DISTRIBUTION = "yaab-sdk" if PACKAGE == "yaab" else COMMAND
