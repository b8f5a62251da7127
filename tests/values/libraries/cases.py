"""Values as the libraries make them. Each function imports its library, as a node might."""

import io
from collections import defaultdict
from datetime import UTC, date, datetime
from decimal import Decimal
from types import MappingProxyType

from pydantic import BaseModel

HELLO = [{"role": "user", "content": "hello"}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


class Verdict(BaseModel):
    fine: bool


def openai_client(url):
    import openai

    return openai.OpenAI(base_url=url, api_key="none", max_retries=0)


def anthropic_client(url):
    import anthropic

    return anthropic.Anthropic(base_url=url, api_key="none", max_retries=0)


def agent(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def weather(city: str):
        return {"city": city, "on": date(2027, 1, 1)}

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="none"))
    return Agent(model, system_prompt="Be brief.", tools=[weather])


def from_openai(url):
    chat, responses = (client := openai_client(url)).chat.completions, client.responses
    asked = {"model": "gpt-4o", "messages": HELLO}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    with chat.stream(**asked, response_format=Verdict) as stream:
        events = list(stream)
    with responses.stream(model="gpt-4o", input="hello", text_format=Verdict) as stream:
        response_events = list(stream)
    return {
        "completion": chat.create(**asked, tools=tools),
        "parsed completion": chat.parse(**asked, response_format=Verdict),
        "chunks": list(chat.create(**asked, stream=True)),
        "completion events": events,
        "response": responses.create(model="gpt-4o", input="hello"),
        "parsed response": responses.parse(model="gpt-4o", input="hello", text_format=Verdict),
        "response events": response_events,
    }


def from_anthropic(url):
    client = anthropic_client(url)
    asked = {"model": "claude", "max_tokens": 9, "messages": HELLO}
    with client.messages.stream(**asked) as stream:
        events, final = list(stream), stream.get_final_message()
    return {
        "message": client.messages.create(**asked),
        "beta message": client.beta.messages.create(**asked),
        "parsed message": client.messages.parse(**asked, output_format=Verdict),
        "raw events": list(client.messages.create(**asked, stream=True)),
        "message events": events,
        "final message": final,
    }


def from_langchain(url):
    from langchain_core import messages
    from langchain_core.documents import Document
    from langchain_core.outputs import ChatGeneration
    from langchain_core.prompt_values import ChatPromptValue

    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    call = {"name": "weather", "args": {"city": "Oslo"}, "id": "1"}
    reply = messages.AIMessage("hi", id="a", tool_calls=[call], usage_metadata=usage)
    piece = {"name": "weather", "args": '{"city": "Os', "id": "1", "index": 0}
    document = Document("text", metadata={"page": 1}, id="d")
    return {
        "chat": [
            messages.SystemMessage("Be brief.", id="s"),
            messages.HumanMessage([{"type": "text", "text": "hello"}], id="h"),
            reply,
            messages.ToolMessage("rain", tool_call_id="1", id="t", artifact=[document]),
        ],
        "chunk": messages.AIMessageChunk("h", id="c", tool_call_chunks=[piece]),
        "outputs": [ChatGeneration(message=reply), ChatPromptValue(messages=[reply])],
        "text": reply.text,
    }


def from_pydantic_ai(url):
    from pydantic_ai import BinaryContent, ImageUrl

    result = agent(url).run_sync("hello")
    history = result.all_messages()
    for message in history:  # So that two runs give equal values.
        message.run_id = message.conversation_id = None
        for timed in (message, *message.parts):
            if hasattr(timed, "timestamp"):
                timed.timestamp = datetime(2027, 1, 1, tzinfo=UTC)
    content = [BinaryContent(b"\x89", media_type="image/png"), ImageUrl("http://localhost/a.png")]
    return {"history": history, "usage": result.usage, "content": content}


def from_pandas(url):
    import numpy
    import pandas
    import pyarrow

    days = pandas.date_range("2027-01-01", periods=3, tz="Europe/Oslo", name="day")
    frame = pandas.DataFrame(
        {
            "n": [1, 2, 3],
            "x": [0.5, numpy.nan, 1.5],
            "text": ["a", None, "é"],
            "maybe": pandas.array([1, None, 3], "Int64"),
            "kind": pandas.Categorical(["b", "a", None], ["b", "a", "c"], ordered=True),
            "when": days,
            "zoned": days.tz_convert("dateutil/Asia/Tokyo"),
            "span": pandas.to_timedelta([1, 2, None], "s"),
            "month": pandas.period_range("2027-01", periods=3, freq="M"),
            "bin": pandas.cut([1, 2, 3], 2),
            "arrow": pandas.array(["a", None, "c"], pandas.ArrowDtype(pyarrow.string())),
            "string": pandas.array(["a", None, "c"], "string"),
            7: [[1], {"a": None}, Decimal(1)],
        }
    )
    frame.attrs["source"] = "test"
    return {
        "frame": frame,
        "slice": frame.iloc[1:],
        "csv": pandas.read_csv(io.StringIO("a,b,c\n1,x,True\n2,,False"), index_col="b"),
        "grouped": frame.groupby(["n", "kind"]).agg({"x": ["sum", "max"]}),
        "same labels": pandas.DataFrame([[1, "a"]], columns=["a", "a"], index=[(1, 2)]),
        "empty": [pandas.DataFrame(), frame.iloc[:0], frame[[]], pandas.Series()],
        "series": [pandas.Series([1, 2, 3], days, name=(1, "a")), frame.iloc[0], frame["kind"]],
        "index": [frame.columns, pandas.Index(["a"], name="n")],
        "scalars": [
            *(days[0], pandas.Timestamp(1, unit="ns"), pandas.Timestamp("2027-01-01T00:00+02:00")),
            *(pandas.Timedelta(1), pandas.NaT, pandas.NA, frame["month"][0], frame["bin"][0]),
        ],
    }


def from_others(url):
    import pydantic
    import pydantic_core
    import pytz
    from dateutil import parser, tz

    summer = datetime(2027, 7, 1)
    zones = [
        tz.gettz("Europe/Oslo"),
        tz.UTC,
        tz.tzoffset("X", 90),
        tz.tzlocal(),
        tz.tzstr("EST5EDT"),
    ]
    zones += [pytz.utc, pytz.FixedOffset(90), pytz.timezone("Etc/GMT+2")]
    return {
        "times": [
            *(summer.replace(tzinfo=zone) for zone in zones),
            pytz.timezone("Europe/Oslo").localize(summer),
            parser.parse("2027-01-01T00:00Z"),
        ],
        "urls": [
            pydantic.HttpUrl("http://localhost/a?b=é"),
            pydantic.PostgresDsn("postgresql://u:p@one,two/db"),
            pydantic_core.Url("http://localhost"),
        ],
        "secrets": [pydantic.SecretStr("a"), pydantic.SecretBytes(b"b"), pydantic.Secret([1])],
        "mappings": [defaultdict(list, a=[1]), MappingProxyType({"a": [1]})],
    }


def make_all(url):
    makers = (from_openai, from_anthropic, from_langchain, from_pydantic_ai, from_pandas)
    return {name: value for make in (*makers, from_others) for name, value in make(url).items()}
