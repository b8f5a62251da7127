"""What a state schema means: channels, defaults and allowed keys."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from .._values.hints import hints_of
from ..exceptions import GraphBuildError
from .annotated import admits_none, declared_by, why_unreadable
from .states import State
from .violations import SchemaViolation


class Schema:
    """A TypedDict, whose keys are checked. Its values are not, as everywhere in Python.

    `declared` are the keys that the graph has beside the class's fields, or has channels for.
    """

    #: Whether values are validated, and so perhaps replaced by others.
    converts = False
    #: The keys that are kept with the state, but not shown to callers.
    hidden: frozenset[str] = frozenset()

    def __init__(self, cls: Any, declared: Iterable[str]) -> None:
        self.cls = cls
        self.fields = self._read_fields()
        self.keys = frozenset({*self.fields, *declared, *self.hidden})
        self.reducers: dict[str, Any] = {}
        #: What a key with a reducer starts as.
        self.defaults: State = {}
        for key, annotation in self.fields.items():
            if key not in declared and (reason := why_unreadable(annotation)):
                raise GraphBuildError(
                    f"the annotation of {cls.__name__}.{key} {reason}, so its reducer cannot be "
                    f"found; write Annotated[type, reducer] with names that the module defines, "
                    f"or pass channels={{{key!r}: Channel(reducer)}}"
                )
            reducer, default = declared_by(key, annotation)
            if reducer is not None:
                self.reducers[key] = reducer
                self.defaults |= default

    def has(self, key: object) -> bool:
        return key in self.keys

    def may_be_none(self, key: str) -> bool:
        return admits_none(self.fields.get(key))

    def adapt(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """`fn`, as a function that takes the state's dict."""
        return fn

    def by_name(self, inputs: State) -> State:
        """With the fields' names in place of their aliases."""
        return inputs

    def check_keys(self, state: State) -> None:
        if not state.keys() <= self.keys:
            for key in state:
                if not self.has(key):
                    raise SchemaViolation(key, f"{self.cls.__name__} has no such field")

    def missing(self, state: State) -> State:
        """The defaults of the fields that a stored state lacks."""
        return {key: default for key, default in self.defaults.items() if key not in state}

    def _read_fields(self) -> dict[str, Any]:
        return hints_of(self.cls)


class OpenSchema(Schema):
    """A class of any other kind. It declares channels, and allows any key."""

    def has(self, key: object) -> bool:
        return True

    def check_keys(self, state: State) -> None:
        return None


class Writing:
    """One fold under a schema. Call `convert` for each update, `before_fold`, and `after_fold`.

    Each may raise a SchemaViolation. This one only checks keys.
    """

    #: The keys that may hold more than the fold of the converted updates.
    checked: Collection[str] = ()
    #: The keys that no update has, but that a validator has changed.
    derived: Collection[str] = ()

    def __init__(self, schema: Schema | None) -> None:
        self._checker = schema

    def take_changes_in_place(self, before: State, keys: list[str]) -> None:
        """First of all, if the state's `keys` no longer hold what they do in `before`."""

    def convert(self, update: State) -> State:
        """Under the fields' names, and converted as far as that does not depend on the fold."""
        return update

    def before_fold(self, updates: list[Any]) -> None:
        """`updates` are the converted ones. They may be replaced by copies."""

    def after_fold(self, state: State) -> None:
        """Check the folded state, and finish its conversion in place."""
        if self._checker is not None:
            self._checker.check_keys(state)
