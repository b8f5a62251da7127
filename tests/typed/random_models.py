"""Random pydantic classes whose validators all spoil their own output, and random data for them."""

import dataclasses
import operator
from collections.abc import Callable
from itertools import count
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    PrivateAttr,
    Tag,
    WrapValidator,
    field_validator,
    model_validator,
)

from yaab.graph import register_type

_serial = count()


class Slot(NamedTuple):
    """One field. `draw` gives raw data for it, and `spell` puts that where its alias says."""

    annotation: Any
    default: Callable[[], Any]
    draw: Callable[[], Any]
    spell: Callable[[Any], dict]
    options: dict
    reducer: Any = None


def spoil(value):
    if isinstance(value, list):
        return [spoil(item) for item in value]
    return value * 2 + 1 if isinstance(value, int) else f"<{value}>"


def wrap(value, handler):
    return spoil(handler(spoil(value)))


MARKS = [BeforeValidator(spoil), AfterValidator(spoil), WrapValidator(wrap), PlainValidator(spoil)]


class Maker:
    def __init__(self, random):
        self.random = random

    def text(self):
        return f"text {next(_serial)}"

    def leaf(self):
        """A type, the default and a source of data."""
        random = self.random
        kind, default, draw = random.choice([(str, str, self.text), (int, int, self.number)])
        marks = random.sample(MARKS, random.choice([0, 1, 1, 2]))
        return (Annotated[kind, *marks] if marks else kind), default, draw

    def number(self):
        # Python shares the small ones, so that they look as if a node had handed them back.
        return self.random.randrange(6)

    def item(self, depth):
        """As `leaf`, but no two values are equal."""
        if depth and self.random.random() < 0.4:
            return self.nested(depth - 1)
        return Annotated[str, self.random.choice(MARKS)], str, self.text

    def nested(self, depth, **fixed):
        slots = {f"n{i}": self.slot(f"n{i}", depth) for i in range(self.random.randint(1, 2))}
        fields = {name: (s.annotation, _field(s)) for name, s in slots.items()}
        fields["serial"] = (str, "")
        cls = pydantic.create_model(f"Nested{next(_serial)}", **fields, **fixed)

        def draw():
            drawn = {
                name: slot.draw() for name, slot in slots.items() if self.random.random() < 0.8
            }
            return spelled(slots, drawn) | {"serial": self.text()}

        return register_type(cls) | None, type(None), draw

    def union(self, depth):
        """Either member would take the other's data, so only the discriminator tells them apart."""
        by_name = self.random.random() < 0.5
        members = {
            tag: self.nested(depth, kind=(Literal[tag] if by_name else str, tag)) for tag in "ab"
        }
        a, b = (Annotated[kind.__args__[0], Tag(tag)] for tag, (kind, _, _) in members.items())

        def draw():
            tag = self.random.choice("ab")
            return members[tag][2]() | {"kind": tag}

        choose = "kind" if by_name else Discriminator(lambda value: dict(value)["kind"])
        return a | b, draw, {"discriminator": choose}

    def slot(self, name, depth, *, has_alias=True, may_reduce=False):
        random, options, reducer = self.random, {}, None
        shape = random.choice(["leaf", "leaf", "list", "dict", *["model", "union"] * bool(depth)])
        if shape == "leaf":
            annotation, default, draw = self.leaf()
        elif shape == "model":
            annotation, default, draw = self.nested(depth - 1)
        elif shape == "union":
            (annotation, draw, choose), default = self.union(depth - 1), type(None)
            annotation = Annotated[annotation, Field(**choose)] | None
        else:
            kind, _, one = self.item(depth)
            if shape == "list":
                annotation, default, reducers = list[kind], list, [operator.add, _extend]
                draw = lambda: [one() for _ in range(random.randrange(3))]  # noqa: E731
            else:
                annotation, default, reducers = dict[str, kind], dict, [operator.or_, _merge]
                draw = lambda: {random.choice("xyz"): one() for _ in range(2)}  # noqa: E731
            if may_reduce and random.random() < 0.6:
                annotation = Annotated[annotation, reducer := random.choice(reducers)]
        alias, spell = self.alias(name) if has_alias else ({}, lambda value: {name: value})
        return Slot(annotation, default, draw, spell, options | alias, reducer)

    def alias(self, name):
        other = name.upper()
        return self.random.choice(
            [
                ({}, lambda value: {name: value}),
                ({"alias": other}, lambda value: {other: value}),
                ({"validation_alias": other}, lambda value: {other: value}),
                ({"serialization_alias": other}, lambda value: {name: value}),
                ({"validation_alias": AliasPath(other, "in", 0)}, lambda v: {other: {"in": [v]}}),
                (
                    {"validation_alias": AliasChoices(f"{other}_", AliasPath(other, 1))},
                    lambda value: {other: [None, value]},
                ),
            ]
        )

    def schema(self):
        """A class, and the slots that can be written."""
        random = self.random
        flavour = random.choice(["model", "model", "model", "pydantic dataclass", "dataclass"])
        is_plain = flavour == "dataclass"
        slots = {
            f"f{i}": self.slot(f"f{i}", 2, has_alias=not is_plain, may_reduce=True)
            for i in range(random.randint(1, 4))
        }
        for name, kind, draw in ("qty", int, self.number), ("title", str, self.text):
            slots[name] = Slot(kind, kind, draw, lambda value, name=name: {name: value}, {})
        body = {
            name: dataclasses.field(default_factory=slot.default) if is_plain else _field(slot)
            for name, slot in slots.items()
        }
        body["__annotations__"] = {name: slot.annotation for name, slot in slots.items()}
        body["__annotations__"] |= {"total": int, "started": int}
        body |= {"total": 0, "started": 0}
        if random.random() < 0.5:
            body["model_post_init" if flavour == "model" else "__post_init__"] = _start
        if not is_plain:
            body |= self.validators(slots)
        name = f"State{next(_serial)}"
        if flavour != "model":
            make = dataclasses.dataclass if is_plain else pydantic.dataclasses.dataclass
            return make(type(name, (), body)), slots
        if random.random() < 0.5:
            body["_token"] = PrivateAttr(default_factory=self.text)
        body["model_config"] = ConfigDict(populate_by_name=random.random() < 0.3)
        return type(name, (pydantic.BaseModel,), body | {"__module__": __name__}), slots

    def validators(self, slots):
        random, made = self.random, {}
        for name, slot in slots.items():
            is_text = slot.annotation is str or "list[typing.Annotated[str" in str(slot.annotation)
            if is_text and name != "title" and random.random() < 0.5:
                mode = random.choice(["before", "after", "wrap"])
                made[f"check_{name}"] = field_validator(name, mode=mode)(
                    wrap if mode == "wrap" else spoil
                )
        if random.random() < 0.5:
            made["derive"] = model_validator(mode="after")(_derive)
        if mode := random.choice([None, "before", "after", "wrap"]):
            retitle = {"before": _retitle_data, "after": _retitle, "wrap": _retitle_around}[mode]
            made["retitle"] = model_validator(mode=mode)(retitle)
        return made


def spelled(slots, data):
    return {key: v for name, value in data.items() for key, v in slots[name].spell(value).items()}


def made_by_pydantic(cls, slots, data):
    if dataclasses.is_dataclass(cls) and not pydantic.dataclasses.is_pydantic_dataclass(cls):
        return pydantic.TypeAdapter(cls).validate_python(data)
    return cls(**spelled(slots, data))


def _field(slot):
    return Field(default_factory=slot.default, **slot.options)


def _extend(current, update):
    return [*current, *update]


def _merge(current, update):
    return {**current, **update}


def _start(self, context=None):
    vars(self)["started"] += 1


def _derive(self):
    self.total = self.qty * 10
    return self


def _retitle(self):
    self.title = spoil(self.title)
    return self


def _retitle_around(cls, data, handler):
    return _retitle(handler(data))


def _retitle_data(cls, data):
    given = getattr(data, "kwargs", data)
    if given and "title" in given:
        given["title"] = spoil(given["title"])
    return data
