"""Each difference that the porting pages list is run here, and on the peer itself."""

from inspect import signature

import pytest

from benchmarks.contenders import LANGGRAPH, UPSTREAM
from tests.peers import langgraph_claims, upstream_claims
from tests.peers.claims import outcome, outcomes_on, rows_under

PEERS = {"langgraph": (LANGGRAPH, langgraph_claims), "upstream": (UPSTREAM, upstream_claims)}
CLAIMS = [claim for _, module in PEERS.values() for claim in module.claim]


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.row)
def test_a_program_differs_here_unless_it_follows_the_advice(claim):
    assert outcome(claim.program) == claim.ours != claim.theirs
    if "advised" in signature(claim.program).parameters:
        assert outcome(claim.program, advised=True) == claim.theirs


@pytest.mark.slow
@pytest.mark.parametrize("name", PEERS)
def test_the_peer_does_what_its_page_says(name):
    peer, module = PEERS[name]
    outcomes = outcomes_on(peer.environment.install(), module)
    assert outcomes == {claim.row: claim.theirs for claim in module.claim}


@pytest.mark.parametrize("name", PEERS)
def test_each_row_of_a_page_has_its_program(name):
    silent = rows_under("What changes a result", f"from-{name}.md")
    loud = rows_under("What raises", f"from-{name}.md")
    for row, claim in zip(silent + loud, PEERS[name][1].claim, strict=True):
        assert row[0].startswith(claim.row)
        assert (row[1] == f"`{claim.ours}`") == (row in loud)
