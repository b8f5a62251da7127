"""What 0.5.0 left unfinished goes on as it would have there, with the same ids and keys.

A failure here means that users' threads would break. Fix the code; do not record the data again.
"""

import shutil
from uuid import uuid4

import pytest

from tests.golden.dumps import restore
from tests.golden.release import record
from tests.golden.release.threads import THREADS, Caller
from tests.golden.release.transcripts import ARCHIVE, numbering_new_questions, recorded, transcript
from tests.postgres.servers import sql
from tests.stores import DURABLE


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    unpacked = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(ARCHIVE, unpacked)
    return unpacked


@pytest.fixture(
    scope="module",
    params=[(kind, engine) for kind in DURABLE for engine in ("native", "python")],
    ids="-".join,
)
def restored(request, folder, postgres_server, redis_server):
    """A saver on a copy of its own, the engine to use, and the transcripts to expect."""
    kind, engine = request.param
    place = record.place_of(kind, f"t{uuid4().hex}", folder, postgres_server, redis_server)
    restore(place, folder)
    with place.open() as saver:
        yield saver, engine, recorded(folder, kind)


@pytest.mark.parametrize("thread_id", THREADS)
def test_a_thread_shows_and_does_what_it_did_in_the_release(restored, thread_id):
    saver, engine, expected = restored
    seen = transcript(THREADS[thread_id], saver, engine)
    assert numbering_new_questions(seen) == numbering_new_questions(expected[thread_id])


def test_the_subgraphs_that_the_release_left_are_shown(folder, new_place):
    restore(place := new_place("sqlite"), folder)
    [thread] = [it for it in THREADS.values() if it.id.startswith("paused") and "lone 2" in it.id]
    with place.open() as saver:
        app = Caller(thread, saver, "native").app
        shown = app.get_state(thread.id)
        assert [each.node.count("/") for each in shown.subgraphs[:2]] == [0, 1]
        # An edit stores the thread in today's format.
        assert app.update_state(thread.id, {}).subgraphs == shown.subgraphs


@pytest.mark.parametrize("kind", DURABLE)
def test_no_recorded_thread_is_left_out(folder, kind):
    assert list(recorded(folder, kind)) == list(THREADS)


@pytest.mark.slow
def test_the_postgres_dump_brings_the_released_functions(folder, new_place):
    place = new_place("postgres")
    restore(place, folder)
    prefix = f"{place.options['table']}_"
    query = f"SELECT replace(proname, '{prefix}', '') FROM pg_proc WHERE proname ^@ '{prefix}'"
    functions = sorted(sql(*place.arguments, query).split())
    assert functions == ["commit", "erase", "list", "old_id", "read", "stored", "trim"]


def test_recording_never_replaces_the_data():
    with pytest.raises(SystemExit, match="never recorded again"):
        record.main()
