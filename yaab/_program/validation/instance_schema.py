"""What the schemas whose nodes get an instance have in common: models and dataclasses."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cached_property, partial
from inspect import isawaitable, iscoroutinefunction
from operator import is_
from typing import Any

from pydantic import ValidationError

from ..annotated import empty_value
from ..schema import Schema
from ..states import CONVERTED, State, is_same
from ..violations import SchemaViolation, explain
from .converter import Converter
from .core_schemas import CoreSchema, function_of, without_iterators
from .hooks import Hook, call_after, call_before, copy_of, is_read_by, refusal_by, spoilt_by
from .layout import Layout
from .redefined import validated


class InstanceSchema(Schema):
    """Values are validated by pydantic."""

    converts = True
    #: Whether a run may lack required fields, because its inputs have no way to give them.
    may_be_incomplete = False

    def __init__(self, cls: Any, declared: Iterable[str]) -> None:
        super().__init__(cls, declared)
        self.layout = layout = Layout(cls, self.fields)
        self.converters = layout.converters
        self.has_info = any(converter.takes_info for converter in self.converters.values())
        #: The fields for which validating a value is all that converting it takes.
        self.simple = {
            key: converter
            for key, converter in self.converters.items()
            if not converter.transformers and not self.is_left_out(key, None)
        }
        #: The hooks that get the data, and those that get the converted state, as they run.
        self.before = [Hook(partial(self._prepare, f), function_of(f)) for f in layout.before]
        self.after = [
            *(
                Hook(partial(self._validate_again, key), None, initialises=True, field=key)
                for key, converter in self.converters.items()
                if converter.reads_other_fields
            ),
            *self._hooks_on_fields(),
            *(Hook(partial(self._finish, f), function_of(f)) for f in layout.after),
        ]

    def adapt(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        def call(state: State, *context: Any) -> Any:
            instance = self.instance(state)
            result = fn(instance, *context)
            if type(result) is not dict and isawaitable(result):
                return finish(result, instance, state)
            self._take_back(instance, state)
            return result

        async def finish(awaitable: Any, instance: Any, state: State) -> Any:
            result = await awaitable
            self._take_back(instance, state)
            return result

        # A coroutine that is closed before it starts could not close one that it was given.
        async def call_async(state: State, *context: Any) -> Any:
            instance = self.instance(state)
            return await finish(fn(instance, *context), instance, state)

        return call_async if iscoroutinefunction(fn) else call

    def may_be_none(self, key: str) -> bool:
        return super().may_be_none(key) or self.is_left_out(key, None)

    def by_name(self, inputs: State) -> State:
        return self.layout.by_name(inputs, names_first=False)

    def is_left_out(self, key: str, value: Any) -> bool:
        """Neither library checks a default, so `name: str = None` has to stay valid."""
        return value is None and self._defaulted.get(key, key) is None

    def is_complete(self, state: State) -> bool:
        return not self.may_be_incomplete or self._required <= state.keys()

    def converter_for(self, key: str) -> Converter | None:
        return self.converters.get(key) if key in self.keys else self.layout.extras

    def converted(self, key: str, value: Any, state: State) -> Any:
        """Of a value that is all new."""
        if (converter := self.converter_for(key)) is None or self.is_left_out(key, value):
            return value
        try:
            return converter.whole(value, state)
        except Exception as error:
            raise self.refusal(key, error) from error

    def refusal(self, key: str, error: Exception) -> SchemaViolation:
        converter = self.converter_for(key)
        return SchemaViolation(key, explain(error, skip=bool(converter and converter.takes_info)))

    def converted_by(self, origin: Layout, keys: Iterable[str]) -> list[str]:
        """Those of the keys whose values from `origin` would be spoilt by validating them again."""
        shares_hooks = bool(origin.hooks & self.layout.hooks)
        return [
            key
            for key in keys
            if (converter := self.converters.get(key))
            and (converter.transformers or shares_hooks)
            and origin.has_converted(key, converter)
        ]

    def initial(self, given: State, defaults: State, origin: Layout | None = None) -> State:
        """The state of a new run. `origin` has made the values, if they are not raw data."""
        named = self.by_name(given) if origin is None else given
        data = given if origin is None else self.layout.by_alias(given)
        starting = self.starting_values(defaults) if defaults or self.defaults else {}
        starting = {key: deepcopy(value) for key, value in starting.items() if key not in named}
        if not named.keys() <= self.keys:
            self.check_keys(self.without_read_keys(named, self._prepared, data))
        named, data = starting | named, self.layout.by_alias(starting) | data
        is_partly_done = origin is not None and (
            origin.hooks & self.layout.hooks or self.converted_by(origin, given)
        )
        if is_partly_done or not self.is_complete(named) or self.layout.may_lose_names(data):
            return self._assembled(named, origin, given.keys())

        beside = {k: named[k] for k in self._not_arguments if k in named}
        left_out = [key for key in self._none_by_default if named.get(key, key) is None]
        if beside or left_out:
            dropped = {*beside, *(name for key in left_out for name in self.layout.spellings(key))}
            data = {key: value for key, value in data.items() if key not in dropped}
        try:
            state = self.attributes(validated(self._construct, data))
            for key in self._lazy:
                state[key] = without_iterators(state[key])
        except SchemaViolation:
            raise
        except ValidationError as error:
            place = error.errors()[0]["loc"][:1]
            names = [k for k in self.fields if {*place} & {*self.layout.spellings(k)}]
            raise SchemaViolation(next(iter([*names, *place]), None), explain(error)) from error
        except Exception as error:
            raise SchemaViolation(None, f"{self.cls.__name__} raised {error!r}") from error
        for key, value in beside.items():
            state[key] = self.converted(key, value, state)
        return state

    def migrated(self, state: State, kept: Iterable[str]) -> State:
        """A whole state that a migration has made. It has left the keys in `kept` as they were."""
        return self._assembled(state, self.layout, kept)

    def starting_values(self, declared: State) -> State:
        """A channel's default of None only says that it has none, so the field's type decides."""
        state = {key: value for key, value in self.defaults.items() if key not in self._defaulted}
        for key, default in declared.items():
            if default is not None or key not in self.fields or key not in self._defaulted:
                state[key] = default
        for key, default in state.items():
            if default is None and key in self.fields:
                state |= empty_value(key, self.fields[key])
        return state

    def default_of(self, key: str, state: State) -> State:
        """The key with its default, or nothing if it has none."""
        raise NotImplementedError

    def missing(self, state: State) -> State:
        # What a private attribute without a default was set to can only be told if none is there.
        keys = (self.fields.keys() | self.hidden) - state.keys()
        lacks_private = bool(self.hidden) and self.hidden <= keys
        if not lacks_private and not any(
            key in self._defaulted or (key in self._required and not self.may_be_incomplete)
            for key in keys
        ):
            return {}
        own = self.starting_values({}) | copy_of({k: v for k, v in state.items() if self.has(k)})
        made = self._assembled(own, self.layout, state.keys())
        if lacks_private:
            made |= self._initialised(made)
        return {key: value for key, value in made.items() if key not in state}

    def without_read_keys(self, named: State, run: Callable[[State], State], data: State) -> State:
        """`named`, less the keys that are no fields but that `run` reads in `data`."""
        return {
            key: value
            for key, value in named.items()
            if self.has(key) or not (self.before and is_read_by(run, data, key))
        }

    def instance(self, state: State) -> Any:
        """Without running any of the class's code. It shares the state's values."""
        raise NotImplementedError

    def attributes(self, instance: Any) -> State:
        raise NotImplementedError

    def changes_in(self, instance: Any, state: State | None) -> State | None:
        """The writes in an instance that a node made from `state`, or None for a new model."""
        raise NotImplementedError

    def _assembled(self, named: State, origin: Layout | None, given: Iterable[str]) -> State:
        """As the class would make its state, but without repeating what `origin` has done."""
        done = {*given} if origin is self.layout else set()
        done |= {*self.converted_by(origin, given)} if origin else set()
        shared = origin.hooks if origin else frozenset()
        for hook in self.before:
            if hook.function not in shared and self.is_complete(named):
                made = self.by_name(self._run(hook, self.layout.by_alias(copy_of(named))))
                named = made | {key: named[key] for key in done if key in named}
        state: State = {}
        for key in dict.fromkeys([*self.fields, *sorted(self.hidden), *filter(self.has, named)]):
            converter = self.converters.get(key)
            if key not in named:
                state |= self.default_of(key, state)
                if key in self._required and not self.may_be_incomplete:
                    raise SchemaViolation(key, "Field required")
            elif key in done and converter and converter.transformers:
                state[key] = named[key]
            else:
                state[key] = self.converted(key, named[key], state)
        is_as_made = origin is not None and origin.cls is self.cls and is_same(state, named)
        if is_as_made or not self.is_complete(state):
            return state

        state = copy_of(state)
        if self.layout.initialiser and self.layout.initialiser not in shared:
            state |= self._run(Hook(self._initialised, None), state)
        for hook in self.after:
            if hook.function in shared:
                made = self._run(hook, copy_of(state))
                changed = {k for k in given if k in made and not is_same(made[k], state.get(k))}
                spoilt = spoilt_by(hook, made, changed) if changed else ()
                state |= {key: value for key, value in made.items() if key not in spoilt}
            elif not hook.initialises:
                state |= self._run(hook, state)
        return state

    def _run(self, hook: Hook, state: State) -> State:
        try:
            return hook.run(state)
        except Exception as error:
            raise refusal_by(hook, error) from error

    def _prepared(self, data: State) -> State:
        for hook in self.before:
            data = hook.run(data)
        return data

    def _prepare(self, layer: CoreSchema, data: State) -> State:
        made = call_before(layer, self._as_arguments(dict(data)), self.layout.config)
        if isinstance(made, self.cls):
            return self.layout.by_alias(self.attributes(made))
        return dict(getattr(made, "kwargs", made) or {})

    def _finish(self, layer: CoreSchema, state: State) -> State:
        instance = self.instance(state)

        def data() -> Any:
            return self._as_arguments(self.layout.by_alias(self.data_in(state)))

        made = call_after(layer, instance, data, self.layout.config)
        return self.without_caches(made if isinstance(made, self.cls) else instance)

    def data_in(self, state: State) -> State:
        """The part of the state that the class's validators know."""
        return {k: v for k, v in state.items() if k in self._arguments or k not in self.keys}

    def _validate_again(self, key: str, state: State) -> State:
        """Pydantic does not validate a default."""
        if key not in state or is_same({key: state[key]}, self.default_of(key, state)):
            return state
        return state | {key: self.converters[key].whole(state[key], state)}

    def _take_back(self, instance: Any, state: State) -> None:
        """An assignment to the instance is a change in place."""
        attributes = self.attributes(instance)
        if len(attributes) != len(state) or not all(map(is_, attributes.values(), state.values())):
            for key, value in self.without_caches(instance).items():
                if key not in state or state[key] is not value:
                    state[key] = value
                    if self._validates_assignments:
                        state.setdefault(CONVERTED, {})[key] = True

    def without_caches(self, instance: Any) -> State:
        attributes = self.attributes(instance)
        if attributes.keys() <= self.keys:
            return attributes
        return {
            key: value
            for key, value in attributes.items()
            if not isinstance(getattr(self.cls, key, None), cached_property)
        }

    @cached_property
    def _validates_assignments(self) -> bool:
        config = getattr(self.cls, "model_config", getattr(self.cls, "__pydantic_config__", {}))
        return bool(config.get("validate_assignment"))

    @cached_property
    def _not_arguments(self) -> list[str]:
        return sorted(self.keys - self._arguments)

    @cached_property
    def _none_by_default(self) -> list[str]:
        return [key for key in self.fields if self.is_left_out(key, None)]

    @cached_property
    def _lazy(self) -> list[str]:
        return [
            key
            for key in self._arguments
            if key in self.converters and self.converters[key].is_lazy
        ]

    @cached_property
    def _required(self) -> frozenset[str]:
        return self._arguments.difference(self._defaulted)

    @cached_property
    def _arguments(self) -> frozenset[str]:
        """The fields that the class takes values for."""
        raise NotImplementedError

    @cached_property
    def _defaulted(self) -> State:
        """The fields that need no value, with their defaults as the class records them."""
        raise NotImplementedError

    def _construct(self, data: State) -> Any:
        """An instance that the class itself has made and checked."""
        raise NotImplementedError

    def _as_arguments(self, data: State) -> Any:
        """In the form in which before validators get it."""
        return data

    def _initialised(self, state: State) -> State:
        """The state after `model_post_init` or `__post_init__`."""
        raise NotImplementedError

    def _hooks_on_fields(self) -> list[Hook]:
        """Those that run once the fields are converted, and before the after validators."""
        raise NotImplementedError
