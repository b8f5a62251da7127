"""Checks an answer to LangChain's HumanInTheLoopMiddleware, which does not say what it expects.

The middleware raises on a bad answer, and on some only in a later step, when it is too late to ask
again.
"""

from collections.abc import Mapping
from typing import Any


def problem_with(question: Any, answer: Any) -> str | None:
    """None if the answer will do, or if the question is not the middleware's."""
    if not isinstance(question, dict) or question.keys() != {"action_requests", "review_configs"}:
        return None
    reviews = question["review_configs"]
    decisions = answer.get("decisions") if isinstance(answer, Mapping) else None
    if not isinstance(decisions, list | tuple) or len(decisions) != len(reviews):
        return (
            f'it must be {{"decisions": [...]}} with one decision for each of the {len(reviews)} '
            'action requests, such as {"type": "approve"}'
        )
    for number, (decision, review) in enumerate(zip(decisions, reviews, strict=True), 1):
        if problem := _problem_with_decision(decision, review["allowed_decisions"]):
            return f"decision {number} {problem}"
    return None


def _problem_with_decision(decision: Any, allowed: list[str]) -> str | None:
    if not isinstance(decision, Mapping) or decision.get("type") not in allowed:
        return f'must be a dict whose "type" is one of {allowed}'
    match decision:
        case {"type": "edit", "edited_action": {"name": str(), "args": dict()}}:
            return None
        case {"type": "edit"}:
            return 'needs an "edited_action" with the tool\'s "name" and a dict of "args"'
        case {"type": "respond"} if not isinstance(decision.get("message"), str | list):
            return 'needs a "message"'
    return None
