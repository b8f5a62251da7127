import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, TypeAdapter

from tests.processes import run_python
from yaab import _core
from yaab._values import CATALOG
from yaab.graph import RemoveMessage, register_type

PROGRAM = """
import sys
from yaab.graph import StateGraph

app = StateGraph().add_node("a", lambda state: {"n": 1}).set_entry_point("a").compile()
app.invoke({}, thread_id="t")
assert next(iter(app.history("t"))).state == {"n": 1}
print(*sys.modules)
"""


def test_a_native_run_loads_neither_the_reference_engine_nor_its_libraries():
    modules = set(subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split())
    assert "yaab._native" in modules
    assert not modules & {"yaab._reference", "msgpack", "xxhash", "numpy"}
    assert not modules & {
        "sqlite3",
        "yaab._storage.backends.postgres.saver",
        "yaab._storage.backends.redis.saver",
    }


def test_a_process_loads_values_whose_modules_it_has_not_imported():
    parsed = TypeAdapter(datetime).validate_python("2027-01-01T00:00+01:00")
    values = [Decimal("1.50"), UUID(int=1), ZoneInfo("UTC"), parsed, RemoveMessage(1)]
    code = f"""
import sys
from yaab import _core
assert not {{"decimal", "uuid", "zoneinfo", "pydantic_core"}} & set(sys.modules)
blob = {_core.encode_checkpoint(values)!r}
assert _core.encode_checkpoint(values := _core.decode_checkpoint(blob)) == blob
print(values)"""
    assert run_python(code) == f"{values}\n"


def test_a_namesake_of_a_standard_class_is_the_users_own():
    @register_type
    class ZoneInfo(BaseModel):
        key: int

    assert _core.decode_checkpoint(_core.encode_checkpoint(ZoneInfo(key=1))) == ZoneInfo(key=1)


def test_the_installed_pydantic_lays_models_out_as_the_native_engine_expects():
    @register_type
    class Plain(BaseModel):
        n: int

    _core.encode_checkpoint(Plain(n=1))
    assert Plain in CATALOG.get().shapes
