"""A scripted tool-calling chat of LangChain messages. It needs langchain-core.

A turn has four messages: a question, a call of a tool, the tool's result and an answer.
"""

from functools import cache

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from benchmarks import payloads

_text = cache(payloads.text)


def message(position: int) -> BaseMessage:
    """A new object each time, with the fields that a model's client fills in."""
    turn, part = divmod(position, 4)
    name, call = f"message-{position:028}", f"call_{turn:024}"
    if part == 0:
        return HumanMessage(_text(position, 150), id=name)
    if part == 2:
        return ToolMessage(_text(position, 500), id=name, name="search", tool_call_id=call)
    is_call, prompt = part == 1, 100 * position
    return AIMessage(
        "" if is_call else _text(position, 500),
        id=name,
        tool_calls=[{"name": "search", "args": {"query": _text(position, 60)}, "id": call}]
        if is_call
        else [],
        response_metadata={
            "model_name": "a-model",
            "finish_reason": "tool_calls" if is_call else "stop",
        },
        usage_metadata={"input_tokens": prompt, "output_tokens": 90, "total_tokens": prompt + 90},
    )


def messages(count: int) -> list[BaseMessage]:
    return list(map(message, range(count)))
