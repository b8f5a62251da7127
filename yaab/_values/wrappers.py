"""Flat forms of pydantic's secrets and URLs, each of which wraps one value."""

from typing import Any

from .modules import class_in, namespace_of
from .standard import Form, core_url, text_of
from .tags import Code

_SECRET_CLASSES = ("Secret", "SecretStr", "SecretBytes")


def wrapper_kind(cls: type) -> Code | None:
    if _derives(cls, "pydantic.types", *_SECRET_CLASSES):
        return Code.SECRET
    return Code.URL if _derives(cls, "pydantic.networks", "_BaseUrl", "_BaseMultiHostUrl") else None


def secret_form(cls: type) -> Form:
    from pydantic import Secret

    def join(held: Any) -> Any:
        secret: Any = object.__new__(cls)
        Secret.__init__(secret, held)
        return secret

    return Form(Code.SECRET, lambda secret: (Secret.get_secret_value(secret),), join)


def url_form(cls: type) -> Form:
    core = "Url" if _derives(cls, "pydantic.networks", "_BaseUrl") else "MultiHostUrl"

    def join(text: str) -> Any:
        url: Any = object.__new__(cls)
        vars(url)["_url"] = core_url(core, text_of(text))
        return url

    return Form(Code.URL, lambda url: (str(vars(url)["_url"]),), join)


def _derives(cls: type, module: str, *names: str) -> bool:
    """A module that is not imported has no subclasses."""
    if (namespace := namespace_of(module)) is None:
        return False
    bases = filter(None, (class_in(namespace, name) for name in names))
    return any(type.__subclasscheck__(base, cls) for base in bases)
