"""What a state schema means: channels, defaults and allowed keys."""

from collections.abc import Callable, Iterable
from typing import Any

from .._core import Tracker
from .._values.classes import annotations_of
from ..exceptions import GraphBuildError, InvalidUpdateError
from .annotated import declared_by
from .states import State


class SchemaViolation(Exception):
    def __init__(self, key: object, reason: str) -> None:
        self.key = key
        self.reason = reason

    def blaming(self, culprit: str) -> InvalidUpdateError:
        what = "the state" if self.key is None else f"key {self.key!r}"
        return InvalidUpdateError(f"{culprit} cannot update {what}: {self.reason}")


class Schema:
    """A TypedDict, whose keys are checked. Its values are not, as everywhere in Python."""

    #: Whether checking a value may replace it by another.
    converts = False

    def __init__(self, cls: Any, declared: Iterable[str]) -> None:
        self.cls = cls
        self.fields = self._read_fields()
        self.keys = frozenset({*self.fields, *declared})
        self.reducers: dict[str, Any] = {}
        #: What a key with a reducer starts as.
        self.defaults: State = {}
        for key, annotation in self.fields.items():
            reducer, default = declared_by(key, annotation)
            if reducer is not None:
                self.reducers[key] = reducer
                self.defaults |= default

    def has(self, key: object) -> bool:
        return key in self.keys

    def adapt(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """`fn`, as a function that takes the state's dict."""
        return fn

    def initial(self, given: State, defaults: State) -> State:
        """The checked state of a new run."""
        self.check(given, given)
        return self.defaults | defaults | given

    def check(self, state: State, written: Iterable[str]) -> None:
        """Check the keys that were written, converting their values in place where that is due."""
        for key in written:
            if not self.has(key):
                raise SchemaViolation(key, f"{self.cls.__name__} has no such field")

    def suspects(self, tracker: Tracker) -> State:
        """As keys, those that a change in place may have made invalid."""
        state = tracker.state
        return {} if state.keys() <= self.keys else dict.fromkeys(state)

    def convert(self, update: State, reducers: State, unchecked: State) -> State:
        """Check and convert what does not depend on the fold. Other keys go into `unchecked`."""
        unchecked |= update
        return update

    def check_for(self, culprit: str, state: State, written: Iterable[str]) -> None:
        try:
            self.check(state, written)
        except SchemaViolation as violation:
            raise violation.blaming(culprit) from violation.__cause__

    def missing(self, state: State) -> State:
        """The defaults of the fields that a stored state lacks."""
        if self.fields.keys() <= state.keys():
            return {}
        try:
            return self.initial({key: state[key] for key in state if self.has(key)}, {})
        except SchemaViolation as violation:
            raise violation.blaming("the stored thread") from violation.__cause__

    def _read_fields(self) -> dict[str, Any]:
        written, resolved = self._written_annotations(), annotations_of(self.cls)
        for key, annotation in written.items():
            if key not in resolved and "Annotated[" in str(annotation):
                raise GraphBuildError(
                    f"the annotation of {self.cls.__name__}.{key} names something that is not "
                    "defined at module level, so its reducer cannot be found"
                )
        return {key: resolved.get(key, Any) for key in written}

    def _written_annotations(self) -> dict[str, Any]:
        return dict(self.cls.__annotations__)
