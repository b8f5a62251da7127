"""What a long thread keeps in memory."""

import tracemalloc

import pytest

from yaab.graph import END, Channel, MemorySaver, StateGraph

TURNS = 2000


def peak_of(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("word", ["hello", "привет", "你好"], ids=["ascii", "cyrillic", "chinese"])
def test_a_chat_with_its_whole_history_takes_at_most_three_times_its_messages(word):
    def message(turn):
        return {"speaker": "user", "turn": turn, "content": word * (500 // len(word.encode()))}

    graph = StateGraph(channels={"chat": Channel("append", [])})
    graph.add_node("say", lambda state: {"chat": [message(len(state["chat"]))]})
    graph.add_conditional_edges("say", lambda state: "say" if len(state["chat"]) < TURNS else END)
    app = graph.set_entry_point("say").compile(MemorySaver(), engine="native")

    messages, live = peak_of(lambda: [message(turn) for turn in range(TURNS)])
    result, peak = peak_of(lambda: app.invoke({}, thread_id="chat"))
    assert result.state["chat"] == messages
    assert peak < 3 * live
