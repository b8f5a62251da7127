import pytest

from yaab import _core
from yaab.exceptions import CorruptCheckpointError, YaabError


def test_the_backend_is_named():
    assert (_core.NATIVE, _core.backend()) == (True, "native")


def test_an_unknown_reducer_is_refused():
    with pytest.raises(YaabError, match="concat"):
        _core.reduce_channel("concat", 1, 2)


def test_advance_superstep_folds_in_order_and_leaves_its_inputs():
    state = {"log": ["a"], "n": 1, "kept": 0}
    reducers = {"log": "append", "n": "add"}
    updates = [{"log": ["b"], "k": 1}, {}, {"log": "c", "n": 2, "k": 2}]
    before = repr((state, reducers, updates))
    folded = _core.advance_superstep(state, reducers, updates)
    assert folded == {"log": ["a", "b", "c"], "n": 3, "kept": 0, "k": 2}
    assert repr((state, reducers, updates)) == before


def test_advance_superstep_with_no_updates_gives_a_new_dict():
    state = {"a": 1}
    folded = _core.advance_superstep(state, {}, [])
    assert folded == state
    assert folded is not state


def test_a_failed_advance_leaves_the_state():
    state = {"log": ["a"], "n": 1}
    with pytest.raises(YaabError):
        _core.advance_superstep(state, {"log": "append", "n": "add"}, [{"log": "b"}, {"n": "x"}])
    assert state == {"log": ["a"], "n": 1}


def test_a_checkpoint_decodes_to_what_was_encoded():
    snapshot = {"state": {"n": 2**70, "pair": (1, b"x")}, "frontier": ["a"], "retries": {}}
    blob = _core.encode_checkpoint(snapshot)
    assert type(blob) is bytes
    assert _core.decode_checkpoint(blob) == snapshot


@pytest.mark.parametrize("blob", [b"", b"YAAB", b"not a checkpoint at all, but long enough to be"])
def test_other_bytes_do_not_decode(blob):
    with pytest.raises(CorruptCheckpointError):
        _core.decode_checkpoint(blob)


@pytest.mark.parametrize(
    ("nodes", "edges", "layers"),
    [
        ("", [], []),
        ("cab", [], ["abc"]),
        ("abcd", ["ac", "ab", "bd", "cd"], ["a", "bc", "d"]),
        ("abc", ["ab", "bc", "ac"], ["a", "b", "c"]),
        ("ab", ["ab", "ab"], ["a", "b"]),
        ("ab", ["aa", "ab"], ["a", "b"]),
        ("acb", ["ab", "bc", "cb"], ["a", "bc"]),
        ("abcde", ["ab", "ba", "cd", "dc"], ["e", "abcd"]),
    ],
)
def test_supersteps_are_planned_in_sorted_layers_with_cycles_last(nodes, edges, layers):
    planned = _core.plan_supersteps(list(nodes), [tuple(edge) for edge in edges])
    assert planned == [list(layer) for layer in layers]
