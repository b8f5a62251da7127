"""Finds tool calls whose interrupts LangGraph cannot tell apart.

A ToolNode runs its calls side by side in one task. If two of them call `interrupt`, LangGraph
reports one, and gives its answer to whichever asks first the next time.
"""

import asyncio
import time
from typing import Any, Final

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from ...exceptions import GraphBuildError

_TIME_TO_BEGIN: Final = 0.002


class ToolWatcher(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = True

    def __init__(self) -> None:
        self.begin_pass()

    def begin_pass(self) -> None:
        self._raised: dict[str, Interrupt] = {}
        self._has_clash = False

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        for interrupt in error.args[0] if isinstance(error, GraphInterrupt) else ():
            # A tool that runs an agent passes on the very interrupt that one of its tools raised.
            if self._raised.setdefault(interrupt.id, interrupt) is not interrupt:
                self._has_clash = True
            elif asyncio._get_running_loop() is None:
                # A sync ToolNode drops the calls that have not begun when this one is over.
                time.sleep(_TIME_TO_BEGIN)

    def check(self, node: str) -> None:
        if self._has_clash:
            raise GraphBuildError(
                f"in node {node!r}, two tool calls of one LangGraph task called interrupt(), and "
                "either could get the other's answer; give each call a task of its own with Send, "
                "as create_agent does, or have the tools call current_context().interrupt()"
            )
