"""Whatever names a record holds, loading it runs none of the program's code."""

import sys
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec

import pytest

from yaab._reference.frame import Kind, seal
from yaab._values import CATALOG, modules
from yaab._values.tags import Code, Tag
from yaab.exceptions import CorruptCheckpointError, InvalidArgumentError, SerializationError
from yaab.graph import allow_imports

TRAPS = """
import dataclasses, enum, typing
import pydantic

ran = []

def trap(*arguments, **options):
    ran.append(arguments)

def __getattr__(name):
    trap(name)
    raise AttributeError(name)

class Nosy(type):
    __getattr__ = lambda cls, name: __getattr__(name)

class Plain(metaclass=Nosy):
    __init__ = trap

class Proxy:
    __class__ = property(trap)
    __getattr__ = lambda self, name: __getattr__(name)

proxy = Proxy()

@dataclasses.dataclass
class Data:
    n: int
    tags: list = dataclasses.field(default_factory=list)
    more: list = dataclasses.field(default_factory=lambda: ["a"])
    __new__ = __post_init__ = __setattr__ = trap

@dataclasses.dataclass
class Final:
    __del__ = trap

@dataclasses.dataclass
class Eager:
    n: int = dataclasses.field(default_factory=trap)

class Model(pydantic.BaseModel):
    n: int
    _cache: dict = pydantic.PrivateAttr(default_factory=dict)
    _check = pydantic.field_validator("n")(lambda n: trap())
    def __init__(self): trap()
    def model_post_init(self, context): trap()

class FinalModel(pydantic.BaseModel):
    __del__ = trap

class EagerModel(pydantic.BaseModel):
    n: int = pydantic.Field(default_factory=lambda: trap())

class EagerPrivate(pydantic.BaseModel):
    _n: int = pydantic.PrivateAttr(default_factory=lambda: trap())

T = typing.TypeVar("T")

class Box(pydantic.BaseModel, typing.Generic[T]):
    pass

class Hooked(pydantic.BaseModel, typing.Generic[T]):
    __class_getitem__ = __init_subclass__ = classmethod(trap)

@dataclasses.dataclass
class Custom:
    __get_pydantic_core_schema__ = __class_getitem__ = classmethod(trap)

class Pair(typing.NamedTuple("Pair", [("n", int)])):
    __new__ = __init__ = trap

class Colour(enum.Enum):
    RED = 1
    _missing_ = classmethod(trap)

class Access(enum.Flag):
    READ = 1
    WRITE = 2
    _missing_ = classmethod(trap)

class Key(pydantic.SecretStr):
    __init__ = trap

class Link(pydantic.AnyUrl):
    __init__ = trap

ran.clear()
"""
PARTS = {
    Code.DATACLASS: [{"n": 1}],
    Code.MODEL: [{"n": 1}, None, None, None],
    Code.NAMED_TUPLE: ["n", 1],
    Code.ENUM: ["RED"],
    Code.SECRET: ["word"],
    Code.URL: ["http://localhost/"],
    Code.CUSTOM: [1],
}
KINDS = {"Data": Code.DATACLASS, "Model": Code.MODEL, "Pair": Code.NAMED_TUPLE}
KINDS |= {"Colour": Code.ENUM, "Key": Code.SECRET, "Link": Code.URL}
DEFINES = "import dataclasses\n@dataclasses.dataclass\nclass Data:\n    n: int\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    files = {"shop/traps.py": TRAPS, "shop/__init__.py": "", "shop/broken.py": "1 / 0"}
    for name in ("shop/models", "shop/__main__", "shop_too", "outside"):
        files[f"{name}.py"] = DEFINES
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield import_module("shop.traps")
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


@pytest.fixture
def load(codec, folder, monkeypatch):
    def call(code, name, *parts):
        record = seal(Kind.VALUE, 0, [Tag.of(code, name), *(parts or PARTS[code])])
        with CATALOG.get().in_use():
            return codec.decode_checkpoint(record)

    monkeypatch.setattr(modules, "_users_packages", set())
    yield call
    assert folder.ran == []


@pytest.mark.parametrize("name", KINDS)
def test_a_class_is_built_as_its_own_kind_only_and_without_its_code(load, folder, name):
    assert type(load(KINDS[name], f"shop.traps:{name}")) is vars(folder)[name]
    for code in PARTS.keys() - {KINDS[name]}:
        with pytest.raises(SerializationError, match=f"'shop.traps:{name}'"):
            load(code, f"shop.traps:{name}")


@pytest.mark.parametrize(
    "name",
    [
        *("Plain", "Plain.inner", "trap", "proxy", "proxy.Data", "Missing", "", "Data.", "Nosy"),
        *("Final", "FinalModel", "pydantic.BaseModel", "Data.__class__", "__builtins__.dict"),
        *("Plain[int]", "Final[int]"),
    ],
)
def test_a_name_of_anything_else_is_refused(load, name):
    for code in PARTS:
        with pytest.raises(SerializationError, match="cannot load"):
            load(code, f"shop.traps:{name}")


def test_a_missing_field_gets_a_default_only_if_that_takes_no_code(load):
    data = load(Code.DATACLASS, "shop.traps:Data")
    assert (data.tags, data.more) == ([], ["a"])
    assert load(Code.MODEL, "shop.traps:Model")._cache == {}
    with pytest.raises(SerializationError, match=r"'n'.*register_type\(Eager\)"):
        load(Code.DATACLASS, "shop.traps:Eager", {})
    for name in ("EagerModel", "EagerPrivate"):
        with pytest.raises(SerializationError, match="default factory"):
            load(Code.MODEL, f"shop.traps:{name}", {}, None, None, None)


def test_an_enum_is_not_asked_for_a_member_that_it_lacks(load):
    assert load(Code.ENUM, "shop.traps:Access", 3).value == 3
    for name, part in [("Colour", "BLUE"), ("Colour", 7), ("Access", 64), ("Access", "READ")]:
        with pytest.raises((SerializationError, CorruptCheckpointError)):
            load(Code.ENUM, f"shop.traps:{name}", part)


@pytest.mark.parametrize(
    "name",
    [
        *("Hooked[int]", "Box[shop.traps:Custom]", "Box[shop.traps:Custom[int]]", "Box[", "Box[]"),
        *("Box[shop.traps:Plain]", "Box[outside:Data]", "Box[int,int]", "Box[int[int]]"),
        pytest.param("Box" + "[list" * 2000 + "]" * 2000, id="deep"),
    ],
)
def test_a_generic_that_cannot_be_made_without_code_loads_as_its_origin(load, folder, name):
    loaded = load(Code.MODEL, f"shop.traps:{name}", {}, None, None, None)
    assert type(loaded) is vars(folder)[name.partition("[")[0]]
    assert "outside" not in sys.modules


def test_only_the_allowed_packages_are_imported(load):
    sys.modules.pop("shop.models", None)
    with pytest.raises(SerializationError, match=r"'shop.models:Data'.*has not imported"):
        load(Code.DATACLASS, "shop.models:Data")
    allow_imports("shop")
    before = set(sys.modules)
    for module in [
        *("outside", "shop_too", "shop.__main__", "shop..outside", ".outside", "shop/../outside"),
        *("shop.traps.inner", "shop.nothing", "openai.typesetting", "openai.__main__", "openai"),
    ]:
        with pytest.raises(SerializationError, match="cannot load"):
            load(Code.DATACLASS, f"{module}:Data")
    with pytest.raises(SerializationError, match=r"importing shop\.broken.*ZeroDivisionError"):
        load(Code.DATACLASS, "shop.broken:Data")
    assert set(sys.modules) == before
    assert load(Code.DATACLASS, "shop.models:Data").n == 1
    assert set(sys.modules) == before | {"shop.models"}


def test_a_lazy_module_is_left_unloaded(load, monkeypatch):
    spec = find_spec("outside")
    spec.loader = LazyLoader(spec.loader)
    monkeypatch.setitem(sys.modules, "outside", lazy := module_from_spec(spec))
    spec.loader.exec_module(lazy)
    with pytest.raises(SerializationError, match="outside:Data"):
        load(Code.DATACLASS, "outside:Data")
    assert "Data" not in object.__getattribute__(lazy, "__dict__")


@pytest.mark.parametrize("package", ["", "a b", "a.", "__main__", None, ["shop"]])
def test_allow_imports_takes_names_of_packages(package):
    with pytest.raises(InvalidArgumentError, match="names of packages"):
        allow_imports(package)


def test_a_zones_key_is_no_way_to_open_a_file(codec, tmp_path):
    for key in (str(tmp_path), "../../../etc/localtime"):
        with pytest.raises(CorruptCheckpointError):
            codec.decode_checkpoint(
                seal(Kind.VALUE, 0, [Tag.of(Code.DATEUTIL_ZONE), "tzfile", key])
            )
