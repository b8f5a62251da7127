from importlib import import_module

import pytest


@pytest.fixture
def kit():
    """It imports LangGraph, which workers that run none of these tests can do without."""
    return import_module("tests.langgraph_node.kit")
