"""A program together with the store that it runs on."""

from dataclasses import dataclass, replace
from typing import Any, Final

from .._core import NATIVE, engine
from .._needs import T, Work
from .._program.program import Program
from .._storage.backends.memory import MemoryStorage
from .._storage.journal import Durability, Journal
from .._storage.storage import Storage
from .._storage.unnamed import NestedJournal
from .._thread.lifecycle import Call
from .._thread.views import GraphResult
from .call import run_call
from .current import current_scope
from .events import EventQueue
from .request import Request
from .warm import run_cached_call

# An attribute of an Enum is slow to get.
_RESTART: Final = Call.RESTART
_STEPPING: Final = engine.Stepping if NATIVE else None


@dataclass(slots=True)
class Runtime:
    program: Program
    storage: Storage
    durability: Durability
    #: An OpenTelemetry tracer, or None.
    tracer: Any
    #: The storage of a graph that was given no checkpointer.
    default_storage: MemoryStorage

    def for_async_callers(self) -> "Runtime":
        program = self.program.for_async_callers
        return self if program is None else replace(self, program=program)

    def with_classes(self, work: Work[T]) -> Work[T]:
        """For work that saves or loads values outside a run."""
        return self.program.catalog.for_saver(self.storage.registered_only).during(work)

    def start(self, request: Request, events: EventQueue | None = None) -> Work[GraphResult]:
        """The work of one call. Nothing happens until a driver steps it."""
        program, storage = self.program, self.storage
        if not request.is_named and current_scope() is not None:
            journal: Journal = NestedJournal(request.thread_id)
        elif request.is_named or storage is not self.default_storage:
            journal = storage.journal(request.thread_id, self.durability)
        else:
            journal = self.default_storage.unnamed_journal(
                request.thread_id, request.call is _RESTART
            )
        catalog = program.catalog
        if storage.registered_only:
            catalog = catalog.for_saver(registered_only=True)
        call: Any = run_cached_call if journal.has_cache else run_call
        if self.tracer is None:
            return catalog.during(call(program, storage, request, journal, events), _STEPPING)
        from .tracing import Spans

        spans = Spans(self.tracer, request.thread_id)
        work = catalog.during(call(program, storage, request, journal, events, spans))
        return spans.run(program.name, work)
