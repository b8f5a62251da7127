"""The types that the programs beside this share."""

from dataclasses import dataclass
from typing import TypedDict

from pydantic import BaseModel


class Order(TypedDict):
    amount: int
    items: list[str]


class Amount(TypedDict):
    amount: int


class Page(TypedDict):
    text: str


class Chat(BaseModel):
    turns: int = 0


@dataclass
class Job:
    size: int = 0


class Bank:
    def pay(self, amount: int) -> str:
        return str(amount)


class CentralBank(Bank):
    pass


class Mailer:
    pass
