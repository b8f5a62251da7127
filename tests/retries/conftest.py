import os
import urllib.error

import pytest

from tests.graphs import invoke
from tests.retries.service import Service

__all__ = ["invoke"]


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "OPENAI_", "ANTHROPIC_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(autouse=True)
def _close_urllib_errors(monkeypatch):
    """Each holds its connection open for whoever wants the body."""
    made, initialize = [], urllib.error.HTTPError.__init__

    def record(error, *arguments):
        initialize(error, *arguments)
        made.append(error)

    monkeypatch.setattr(urllib.error.HTTPError, "__init__", record)
    yield
    for error in made:
        error.close()


@pytest.fixture(scope="module")
def service():
    with Service() as started:
        yield started
