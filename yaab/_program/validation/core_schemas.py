"""Takes apart pydantic's core schema of a class, so that its parts can run alone."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Final, NamedTuple, TypeAlias

from pydantic_core import SchemaValidator, core_schema

from ..states import State
from .redefined import validated

CoreSchema: TypeAlias = dict[str, Any]
#: Takes a value, and the state whose earlier fields a validator may look at.
Validate: TypeAlias = Callable[[Any, State], Any]

BEFORE: Final = "function-before"
AFTER: Final = "function-after"
WRAP: Final = "function-wrap"
_STRUCTURES: Final = ("model", "dataclass")
# These hold the user's values, or schemas that play no part in validating Python objects.
_NOT_VALIDATED: Final = (
    "default",
    "function",
    "metadata",
    "serialization",
    "json_schema",
    "expected",
)
_ValidatorIterator: Final = type(SchemaValidator({"type": "generator"}).validate_python([]))


class Context(NamedTuple):
    """What the parts of one core schema share."""

    definitions: dict[str, CoreSchema]
    config: Any

    def resolved(self, schema: CoreSchema) -> CoreSchema:
        while schema["type"] == "definition-ref":
            schema = self.definitions[schema["schema_ref"]]
        return schema

    def peeled(self, schema: CoreSchema, *others: str) -> tuple[list[CoreSchema], CoreSchema]:
        """The validator functions around a schema, from the outermost in, and what is inside."""
        layers = []
        while (schema := self.resolved(schema))["type"] in (BEFORE, AFTER, WRAP, *others):
            layers.append(schema)
            schema = schema["schema"]
        return layers, schema

    def parts(self, schema: CoreSchema, *, into_instances: bool) -> Iterator[CoreSchema]:
        """Every schema in it. Without `into_instances`, only those that its own output meets."""
        stack: list[Any] = [schema]
        seen = set()
        while stack:
            part = stack.pop()
            if isinstance(part, list | tuple):
                stack += part
            elif isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                if not isinstance(part.get("type"), str):
                    stack += part.values()
                    continue
                yield part
                if part["type"] == "definition-ref":
                    stack.append(self.resolved(part))
                elif into_instances or not _takes_instances_as_they_are(part):
                    stack += (inner for key, inner in part.items() if key not in _NOT_VALIDATED)

    def is_lazy(self, schema: CoreSchema) -> bool:
        return any(part["type"] == "generator" for part in self.parts(schema, into_instances=True))

    def validator(self, schema: CoreSchema, name: str, earlier: list[str]) -> Validate:
        """Validates by `schema` as pydantic would for the field `name`, after those `earlier`."""
        is_lazy = self.is_lazy(schema)
        own = self.parts(schema, into_instances=False)
        takes_info = any(_function_in(part).get("type") == "with-info" for part in own)
        root: Any = {key: value for key, value in schema.items() if key != "ref"}
        if takes_info:
            anything = core_schema.typed_dict_field(core_schema.any_schema(), required=False)
            fields = dict.fromkeys(earlier, anything) | {name: core_schema.typed_dict_field(root)}
            root = core_schema.typed_dict_schema(
                fields, extra_behavior="ignore", config=self.config
            )
        if self.definitions:
            root = core_schema.definitions_schema(root, [*self.definitions.values()])
        validate = partial(SchemaValidator(root, self.config).validate_python, by_name=True)

        def run(value: Any, state: State) -> Any:
            if takes_info:
                value = validated(lambda one: validate(state | {name: one}), value)[name]
            else:
                value = validated(validate, value)
            return without_iterators(value) if is_lazy else value

        return run


def opened(schema: Any, config: Any) -> tuple[Context, CoreSchema]:
    """A class's or a type's whole core schema, as its definitions and the rest."""
    if schema["type"] != "definitions":
        return Context({}, config), schema
    return Context({part["ref"]: part for part in schema["definitions"]}, config), schema["schema"]


def wrapped(layers: list[CoreSchema], inner: CoreSchema) -> CoreSchema:
    """The inverse of `Context.peeled`."""
    for layer in reversed(layers):
        inner = {key: value for key, value in layer.items() if key != "ref"} | {"schema": inner}
    return inner


def transformers(parts: Iterator[CoreSchema]) -> frozenset[Any]:
    """The parts that may spoil or refuse their own output, each named alike in any class."""
    found = {"json" if part["type"] == "json" else function_of(part) for part in parts}
    return frozenset(found - {None})


def function_of(part: CoreSchema) -> Any:
    """What identifies the part's validator function, unless that only checks a constraint."""
    function = _function_in(part).get("function")
    if isinstance(function, partial) and _module_of(function.func).startswith("pydantic._internal"):
        return None
    function = getattr(function, "__func__", function)
    if _module_of(function).startswith("pydantic."):  # It makes closures anew for each class.
        return getattr(function, "__code__", function)
    return function if getattr(function, "__hash__", None) else id(function)


def reads_other_fields(part: CoreSchema) -> bool:
    """Whether its function looks at `info.data`, or passes `info` on to one that might."""
    found = _function_in(part)
    code = getattr(found.get("function"), "__code__", None)
    names = ("data",) if code is None else code.co_names
    return found.get("type") == "with-info" and ("data" in names or "field_name" not in names)


def without_iterators(value: Any) -> Any:
    """`Iterable[T]` validates to an iterator that is empty once read. That becomes a list."""
    if type(value) is _ValidatorIterator:
        return [without_iterators(item) for item in value]
    if type(value) is tuple:
        return tuple(map(without_iterators, value))
    holder = value
    if hasattr(value, "__pydantic_fields_set__") or dataclasses.is_dataclass(value):
        holder = None if isinstance(value, type) else getattr(value, "__dict__", None)
    if type(holder) in (list, dict):
        for place, item in enumerate(holder) if type(holder) is list else holder.items():
            if (eager := without_iterators(item)) is not item:
                holder[place] = eager
    return value


def _takes_instances_as_they_are(part: CoreSchema) -> bool:
    rule = part.get("revalidate_instances") or part.get("config", {}).get("revalidate_instances")
    return part["type"] in _STRUCTURES and rule != "always"


def _function_in(part: CoreSchema) -> dict[str, Any]:
    return part["function"] if part["type"].startswith("function-") else {}


def _module_of(function: Any) -> str:
    return str(getattr(function, "__module__", ""))
