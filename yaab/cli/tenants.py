"""The `questions` command, and what `--label`, `--graph` and `--order` do for the others."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import chain

from .._storage.durable import DurableSaver
from .._storage.listing import ThreadInfo, info_of
from .._storage.tenants.erasing import erase
from .._storage.tenants.finding import Filter, find_rows
from .._storage.tenants.paging import PageEnds, position_after
from .._storage.tenants.questions import OpenQuestion, page_of_questions
from ..exceptions import InvalidArgumentError
from .snapshots import if_any
from .stores import Place
from .terminal import clock, say_json_list, say_table, warn
from .values import as_json, as_text

_ALL = 2**62
_PAGE = 500


def found_threads(place: Place, saver: DurableSaver, arguments: Namespace) -> Iterator[ThreadInfo]:
    """For `threads`. There is one more than its limit, if the store has more."""
    if place.has_only_upstreams:
        return iter(())
    storage, order = saver.storage, arguments.order
    wanted = Filter.checked(arguments.labels, arguments.graph)
    after = position_after(storage, PageEnds(), order, arguments.after)
    count = _ALL if arguments.all else arguments.limit + 1
    return map(info_of, find_rows(storage, wanted, arguments.status, order, after, count))


def labelled_ids(place: Place, saver: DurableSaver, arguments: Namespace) -> list[str]:
    _refuse_both(arguments)
    if place.has_only_upstreams:
        return []
    wanted = Filter.checked(arguments.labels, None)
    return [row[0] for row in find_rows(saver.storage, wanted, None, "id", None, _ALL)]


def erase_labelled(arguments: Namespace) -> list[str]:
    _refuse_both(arguments)
    ids: list[str] = []
    with Place(arguments).open() as saver:
        erase(saver.storage, arguments.labels, ids.append)
    return ids


def _refuse_both(arguments: Namespace) -> None:
    if arguments.threads:
        raise InvalidArgumentError("give either the ids of threads or --label, not both")


def questions(arguments: Namespace) -> None:
    place = Place(arguments)
    with place.open_as_it_is() as saver:
        found = iter(()) if place.has_only_upstreams else _questions(saver, arguments)
        if arguments.json:
            say_json_list(map(_described, found))
        else:
            header = ("ASKED", "DEADLINE", "THREAD", "ID", "NODE", "QUESTION")
            rows = (
                (clock(q.asked_at), clock(q.deadline), q.thread_id, q.id, q.node, q.value)
                for q in found
            )
            say_table(chain([header], rows))


def _questions(saver: DurableSaver, arguments: Namespace) -> Iterator[OpenQuestion]:
    """Their values are rendered, which needs none of the user's classes."""
    wanted, after = Filter.checked(arguments.labels, arguments.graph), arguments.after
    page_after = partial(page_of_questions, saver.storage, PageEnds(), wanted, own_get=None)
    render = as_json if arguments.json else as_text
    limit = _PAGE if arguments.all else arguments.limit
    while True:
        page = page_after(after, min(limit + 1, _ALL))
        shown = [asked._replace(is_raw=True).shown(render) for asked in page[:limit]]
        yield from shown
        if len(page) <= limit:
            return
        after = shown[-1].cursor
        if not arguments.all:
            warn(f"there are more; use --all, or --after {after!r}")
            return


def _described(question: OpenQuestion) -> dict[str, object]:
    names = ("thread_id", "id", "node", "value", "asked_at", "deadline", "cursor")
    return {name: getattr(question, name) for name in names} | if_any(labels=question.labels)
