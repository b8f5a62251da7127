"""Names that test_annotations.py imports only for a type checker."""

import operator
from typing import Annotated

Log = Annotated[list, operator.add]


class Colour:
    pass
