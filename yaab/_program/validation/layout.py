"""How pydantic validates a model or a dataclass: each field's converter, and the class's hooks."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from inspect import unwrap
from typing import Any, Final

from pydantic import ConfigDict, PydanticUserError, TypeAdapter

from ..._values.hints import has_unknown
from ..annotated import collection_of
from ..states import State
from .converter import Converter
from .core_schemas import AFTER, BEFORE, WRAP, CoreSchema, function_of, opened

_ABSENT: Final = object()


class Layout:
    """`fields` has the annotations. A class that is not pydantic's has nothing but these."""

    def __init__(self, cls: Any, fields: dict[str, Any]) -> None:
        self.cls = cls
        self.converters: dict[str, Converter] = {}
        self.extras: Converter | None = None
        #: The model validators that get the data, and those that get the instance, as they run.
        self.before: list[CoreSchema] = []
        self.after: list[CoreSchema] = []
        #: The validators of pydantic 1's kind that get the fields, once those are converted.
        self.after_fields: list[CoreSchema] = []
        #: By field, the paths at which pydantic looks for its value in the data.
        self.aliases: dict[str, list[list[Any]]] = {}
        self.config: dict[str, Any] = {}
        if "__pydantic_core_schema__" in vars(cls):
            self._read_class(cls, fields)
        else:
            self._read_annotations(fields)
        post_init = getattr(cls, "__post_init__", None) or getattr(cls, "model_post_init", None)
        #: Its `model_post_init` or `__post_init__`, unless that is only pydantic's own.
        self.initialiser = post_init and unwrap(post_init)
        if str(getattr(self.initialiser, "__module__", "")).startswith("pydantic."):
            self.initialiser = None
        layers = (*self.before, *self.after, *self.after_fields)
        #: The functions that work on the whole, which classes may inherit from one base.
        self.hooks = frozenset({*map(function_of, layers), self.initialiser} - {None})

    def has_converted(self, key: str, converter: Converter) -> bool:
        """Whether this class's values for `key` have been through all that `converter` changes."""
        own = self.converters.get(key)
        return converter.transformers <= (own.transformers if own else frozenset())

    def by_name(self, data: State, *, names_first: bool) -> State:
        """`data` with field names for aliases. A key that is no alias stays.

        With `names_first`, a field's name stands for that field even if it is another's alias.
        """
        if not self.aliases:
            return data
        found: State = {}
        used = set()
        for name, paths in self.aliases.items():
            for path in paths:
                is_name = len(path) == 1 and path[0] in self.converters
                if not (is_name and names_first) and (value := _at(data, path)) is not _ABSENT:
                    found.setdefault(name, value)
                used.add(path[0])
        rest = {k: v for k, v in data.items() if k in self.converters or k not in used}
        return found | rest if names_first else rest | found

    def by_alias(self, state: State) -> State:
        """`state` spelled as the data that the class is used to."""
        if not self.aliases or self.config.get("validate_by_name"):
            return dict(state)
        return {self.spellings(key)[0]: value for key, value in state.items()}

    def may_lose_names(self, data: State) -> bool:
        """Behind a wrap validator, pydantic 2.11 forgets to take fields by name."""
        is_by_name = bool(self.aliases) and not data.keys().isdisjoint(self.aliases)
        return is_by_name and any(layer["type"] == WRAP for layer in self.before)

    def spellings(self, name: str) -> list[str]:
        """The keys that stand for the field, the best first."""
        return [*(path[0] for path in self.aliases.get(name, ()) if len(path) == 1), name]

    def _read_class(self, cls: Any, annotations: dict[str, Any]) -> None:
        context, root = opened(cls.__pydantic_core_schema__, None)
        outer, structure = context.peeled(root)
        if structure.get("cls") is not cls:  # It has a core schema of its own making.
            return self._read_annotations(annotations)
        self.config = structure.get("config", {})
        context = context._replace(config=self.config)
        inner, body = context.peeled(structure["schema"])
        self.before = [layer for layer in (*outer, *inner) if layer["type"] != AFTER]
        self.after = [layer for layer in reversed(outer) if layer["type"] != BEFORE]
        self.after_fields = [layer for layer in reversed(inner) if layer["type"] == AFTER]
        for name, field in _fields_in(body):
            if name in annotations:
                collection, earlier = collection_of(annotations[name]), [*self.converters]
                self.converters[name] = Converter(
                    context, field["schema"], name, earlier, collection
                )
                alias = field.get("validation_alias")
                if alias not in (None, name) and self.config.get("validate_by_alias", True):
                    path: list[Any] = [alias] if isinstance(alias, str) else alias
                    self.aliases[name] = path if isinstance(path[0], list) else [path]
        if "extras_schema" in body:
            self.extras = Converter(context, body["extras_schema"], "extra", [], None)
        return None

    def _read_annotations(self, fields: dict[str, Any]) -> None:
        config = ConfigDict(arbitrary_types_allowed=True)
        # In a tuple, because a class that has a config of its own cannot be given another.
        single: Any = tuple
        for name, annotation in fields.items():
            if has_unknown(annotation):
                continue
            # A dataclass may use a type that pydantic cannot check, such as `typing.TypedDict`.
            with suppress(PydanticUserError, NameError):
                adapter = TypeAdapter(single[annotation], config=config)
                context, root = opened(adapter.core_schema, None)
                self.converters[name] = Converter(
                    context,
                    root["items_schema"][0],
                    name,
                    [*self.converters],
                    collection_of(annotation),
                )


def layout_of(instance: Any) -> Layout:
    """Of the class that made it. Only pydantic's own convert what they are given."""
    return _layout_of_class(instance.__class__)


@lru_cache(maxsize=64)
def _layout_of_class(cls: Any) -> Layout:
    fields = cls.__pydantic_fields__ if "__pydantic_core_schema__" in vars(cls) else {}
    return Layout(cls, {name: field.annotation for name, field in fields.items()})


def _fields_in(body: CoreSchema) -> Iterator[tuple[str, CoreSchema]]:
    fields = body.get("fields", {})
    return iter(fields.items()) if type(fields) is dict else ((f["name"], f) for f in fields)


def _at(data: Any, path: list[Any]) -> Any:
    for step in path:
        try:
            if isinstance(data, str | bytes):
                return _ABSENT
            data = data[step]
        except (LookupError, TypeError):
            return _ABSENT
    return data
