"""Which classes may be saved, and which class a stored name stands for.

That depends on who asks. Notebooks and Streamlit define many classes of one name, and a graph must
load its own. A saver may allow only registered classes. So a graph or a saver has a Catalog, which
is in use while it works, and the engines consult the one that is in use.
"""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from .._distribution import PACKAGE
from ..exceptions import SerializationError
from . import classes, generics, modules
from .modules import SCRIPT_MODULES, Namespace
from .standard import Form
from .structures import has_finalizer, kind_of, same_fields, structure_form
from .tags import Code, Tag

T = TypeVar("T")

_IN_USE_ALREADY = nullcontext()


class Shape(NamedTuple):
    """What csrc/core/structures.c needs to know of a dataclass or a model. It reads by position."""

    cls: type
    tag: Tag
    fields: tuple[str, ...]
    sorted_fields: tuple[str, ...]
    has_private: bool
    slots: tuple[Any, ...]


class Known(NamedTuple):
    tag: Tag
    form: Form


class Catalog:
    """`own` has classes by name, and `namespaces` are where a graph's nodes find theirs."""

    __slots__ = (
        *("__weakref__", "_grounds", "_known", "_twin"),
        *("era", "namespaces", "own", "registered_only", "shapes"),
    )

    def __init__(
        self,
        own: dict[str, type] | None = None,
        namespaces: Iterable[Namespace] = (),
        *,
        registered_only: bool = False,
    ) -> None:
        self.own = own or {}
        self.namespaces = tuple(namespaces)
        self.registered_only = registered_only
        # Both by class and by Tag, as they are asked for.
        self._known: dict[type | Tag, Known] = {}
        self.shapes: dict[type | Tag, Shape] = {}
        # What they rest on: a dict, a key, and what was there. It may differ by the next call.
        self._grounds: dict[tuple[int, str], tuple[Namespace, str, Any]] = {}
        self._twin: Catalog | None = None
        #: Is another object whenever a stored name may have come to stand for another class.
        self.era = object()
        _catalogs[self] = None

    def for_saver(self, registered_only: bool) -> "Catalog":
        """The catalog that has these classes, and that saver's option."""
        if registered_only == self.registered_only:
            return self
        if self._twin is None:
            twin = self._twin = Catalog(self.own, self.namespaces, registered_only=registered_only)
            twin._twin = self
        return self._twin

    def in_use(self) -> AbstractContextManager[None]:
        """For a `with` block."""
        if self._grounds:
            self._check_grounds()
        return _IN_USE_ALREADY if self is CATALOG.get() else _Use(self)

    def during(self, work: Generator[Any, Any, T], native: Any = None) -> Generator[Any, Any, T]:
        """The same work, with this catalog in use whenever it is stepped.

        `native` is the native engine's `Stepping`, which does that in less time.
        """
        if self._grounds:
            self._check_grounds()
        if self is COMMON and self is CATALOG.get():
            return work
        return self._stepping(work) if native is None else native(work, CATALOG, self)

    def forget(self) -> None:
        self.era = object()
        self._grounds.clear()
        self._known.clear()
        self.shapes.clear()

    def for_saving(self, cls: type) -> Known | None:
        """How to save an instance of `cls`. None unless it could be loaded as one of a class."""
        if known := self._known.get(cls):
            return known
        if (saved := self._saved_as(cls)) is None:
            return None
        name, stored = saved
        modules.warn_if_late(stored)
        form = self._form_of(stored)
        return form and self._remember(cls, stored, Known(Tag.of(form.code, name), form))

    def for_loading(self, tag: Tag) -> Known:
        if known := self._known.get(tag):
            return known
        cls = self._find(tag.name, tag[0])
        if cls is None or (form := self._form_of(cls)) is None:
            raise self._not_found(tag)
        known = self._remember(tag, cls, Known(tag, form))
        # The native engine watches an instance by its class's Shape.
        spelled = generics.origin_of(cls) and generics.spell(cls, self._name_if_saved)
        if not modules.is_late(cls) and (spelled or classes.name_of(cls)) == tag.name:
            self._remember(cls, cls, known)
        return known

    def is_namesake_of_own(self, cls: type) -> bool:
        return self.own.get(classes.name_of(cls), cls) is not cls

    def why_not_saved(self, cls: type) -> str:
        """For a class that needs no encoder."""
        if self.registered_only:
            return "the saver has registered_only=True"
        if has_finalizer(cls):
            return "it has a __del__, which loading could set off"
        return f"it is not at the top level of {cls.__module__}, so loading could not find it"

    def _check_grounds(self) -> None:
        for holder, key, found in list(self._grounds.values()):
            if holder.get(key) is not found:
                return self.forget()
        return None

    def _note_grounds(self, name: str) -> None:
        module, _, qualified = name.partition(":")
        if not qualified or name in self.own or modules.is_in_an_sdk(module):
            return
        outermost = qualified.partition("[")[0].partition(".")[0]
        namespaces = filter(None, (modules.namespace_of(module), *self.namespaces))
        for holder, key in [(sys.modules, module), *((one, outermost) for one in namespaces)]:
            self._grounds.setdefault((id(holder), key), (holder, key, holder.get(key)))

    def _stepping(self, work: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        # Each step may be taken in another context, as when a server's threads share a stream.
        resume: Callable[[Any], Any] = work.send
        outcome = None
        while True:
            try:
                token = CATALOG.set(self)
                try:
                    need = resume(outcome)
                finally:
                    outcome = None
                    CATALOG.reset(token)
                resume, outcome = work.send, (yield need)
            except StopIteration as finished:
                result: T = finished.value
                return result
            except GeneratorExit:
                work.close()
                raise
            except BaseException as error:
                if not work.gi_suspended:  # type: ignore[attr-defined]
                    raise
                resume, outcome = work.throw, error

    def _remember(self, key: type | Tag, cls: type, known: Known) -> Known:
        self._known[key] = known
        if (fields := known.form.fields) is not None:
            has_private = bool(getattr(cls, "__private_attributes__", None))
            in_order, slots = tuple(sorted(fields)), known.form.slots
            self.shapes[key] = Shape(cls, known.tag, fields, in_order, has_private, slots)
        return known

    def _form_of(self, cls: type) -> Form | None:
        """None if instances of `cls` may not be made."""
        if form := classes.encoded_form(cls):
            return form
        if (kind := kind_of(cls)) is None:
            return None
        is_pydantics = kind in (Code.SECRET, Code.URL) and cls.__module__.startswith("pydantic.")
        if is_pydantics or classes.registered_base(cls) is not None:
            return structure_form(cls, True)
        if self.registered_only or has_finalizer(cls):
            return None
        return structure_form(cls, modules.is_in_an_sdk(cls.__module__))

    def _saved_as(self, cls: type) -> tuple[str, type] | None:
        """The name for an instance of `cls`, and the class whose form takes it apart."""
        base = classes.registered_base(cls)
        if base is not None and classes.encoded_form(base):
            classes.claim_name(base)
            return classes.name_of(base), base
        if self._form_of(cls) is None:
            return None
        name = classes.name_of(cls)
        if (origin := generics.origin_of(cls)) and name == classes.natural_name(cls):
            if spelled := generics.spell(cls, self._name_if_saved):
                return spelled, cls
            if base is not cls:
                return self._saved_as(origin)
        if base is not None:
            classes.claim_name(cls)
            return name, cls
        found = self._find(name, kind_of(cls))
        # Another class by that name is a newer definition, unless the name is a coincidence.
        is_same = found is cls or cls.__module__ in SCRIPT_MODULES or same_fields(cls, found)
        return (name, cls) if found is not None and is_same else None

    def _name_if_saved(self, cls: type) -> str | None:
        saved = self._saved_as(cls)
        return saved[0] if saved and saved[1] is cls else None

    def _find(self, name: str, code: int | None = None) -> type | None:
        """The first class by that name that may be made, and is of that kind if one is given."""
        for cls in self._candidates(name):
            if cls is None:
                continue
            kind = Code.CUSTOM if classes.encoded_form(cls) else kind_of(cls)
            if kind and code in (None, kind) and self._form_of(cls):
                self._note_grounds(name)
                return cls
        return None

    def _candidates(self, name: str) -> Iterator[type | None]:
        yield self.own.get(name)
        module, _, qualified = name.partition(":")
        if "[" in name:
            made = generics.make(name, self._find)
            yield made if modules.is_class(made) else None
        registered = classes.registered_as(name)
        # The name of a class that has moved outranks whatever is in its old place.
        if registered is not None and classes.natural_name(registered) != name:
            yield registered
        for namespace in self.namespaces:
            if modules.is_namespace_of(module, namespace):
                yield modules.class_in(namespace, qualified)
        # Beside upstream, the module `yaab` is upstream's, and has namesakes of our own classes.
        is_ours = module == classes.OUR_STORED_MODULE
        current = None if is_ours else modules.class_in(modules.namespace_of(module), qualified)
        if current is not None and kind_of(current) and not classes.is_registered(current):
            yield current
        yield registered
        yield current
        yield from self._renamed_with_script(module, qualified)
        yield classes.among_registered(name)
        if "[" in name:
            yield from self._candidates(name.partition("[")[0])
        elif not self.registered_only or module.startswith("pydantic."):
            yield modules.class_in(modules.import_allowed(module), qualified)

    def _renamed_with_script(self, module: str, qualified: str) -> Iterator[type | None]:
        """A file that one process runs as a script may be imported by another."""
        if (script := modules.namespace_of("__main__")) and modules.is_namespace_of(module, script):
            yield modules.class_in(script, qualified)
        if module in SCRIPT_MODULES:
            for namespace in self.namespaces:
                cls = modules.class_in(namespace, qualified)
                if cls is not None and kind_of(cls) and cls.__module__ == namespace.get("__name__"):
                    yield cls

    def _not_found(self, tag: Tag) -> SerializationError:
        module = tag.name.partition(":")[0]
        fix = f"pass its class to {PACKAGE}.graph.register_type"
        if self.registered_only:
            problem = "is not registered, and the saver has registered_only=True"
        elif tag[0] == Code.CUSTOM or "<locals>" in tag.name or ":" not in tag.name:
            problem = "is not registered in this process"
        elif module not in sys.modules and not modules.may_import(module):
            problem = "is in a module that this process has not imported"
            fix = f"import the module first, or {fix}"
        else:
            problem = f"this process does not have as a {Code(tag[0]).label} that it may load"
            fix = f"define it there, or {fix} with name= set to that name"
        return SerializationError(
            f"cannot load the {Code(tag[0]).label} {tag.name!r:.300}, which {problem}; {fix}"
        )


class _Use:
    __slots__ = ("_catalog", "_token")

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def __enter__(self) -> None:
        self._token = CATALOG.set(self._catalog)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        CATALOG.reset(self._token)


def _forget_everywhere() -> None:
    # Unlike iterating, `keyrefs` is safe while other OS threads add to it.
    for reference in _catalogs.keyrefs():
        if (catalog := reference()) is not None:
            catalog.forget()


_catalogs: WeakKeyDictionary[Catalog, None] = WeakKeyDictionary()
classes.ON_CHANGE.append(_forget_everywhere)

#: For whoever has no classes of their own.
COMMON = Catalog()
#: The catalog in use.
CATALOG: ContextVar[Catalog] = ContextVar("yaab.catalog", default=COMMON)
