import pytest

from tests.cli.commands import at
from tests.cli.conftest import yaab
from tests.processes import spawn

__all__ = ["spawn", "yaab"]


@pytest.fixture
def use_keys(monkeypatch):
    def use(*keys, variable="YAAB_KEYS"):
        monkeypatch.setenv(variable, ",".join(key.hex() for key in keys))

    return use


@pytest.fixture
def rekey(yaab, use_keys):
    def run(place, *keys, code=0):
        use_keys(*keys)
        return yaab("rekey", *at(place), "--json", code=code).json

    return run
