"""One POST through each real client, with no retries, proxies or credentials of its own.

Each takes the URL, a timeout and the file of the one authority that it trusts.
"""

import asyncio
import ssl
import urllib.request
from contextlib import closing
from functools import cache

import aiohttp
import anthropic
import botocore.config
import botocore.credentials
import botocore.session
import httpx
import openai
import pytest
import requests

from tests.waiting import PATIENCE


@cache
def trusting(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority is not None:
        context.load_verify_locations(authority)
    return context


def with_httpx(url, timeout=PATIENCE, authority=None):
    with httpx.Client(trust_env=False, verify=trusting(authority), timeout=timeout) as client:
        client.post(url, json={}).raise_for_status()


async def with_async_httpx(url, timeout=PATIENCE, authority=None):
    options = {"trust_env": False, "verify": trusting(authority), "timeout": timeout}
    async with httpx.AsyncClient(**options) as client:
        (await client.post(url, json={})).raise_for_status()


def with_requests(url, timeout=PATIENCE, authority=None):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, json={}, timeout=timeout, verify=authority or True).raise_for_status()


async def with_aiohttp(url, timeout=PATIENCE, authority=None):
    async with (
        aiohttp.ClientSession(trust_env=False, timeout=aiohttp.ClientTimeout(timeout)) as session,
        session.post(url, json={}, ssl=trusting(authority)) as response,
    ):
        response.raise_for_status()
        await response.read()


def with_urllib(url, timeout=PATIENCE, authority=None):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trusting(authority))
    )
    with opener.open(url, b"{}", timeout) as response:
        response.read()


@cache
def _aws_session():
    session = botocore.session.Session()
    session.register_component("credential_provider", botocore.credentials.CredentialResolver([]))
    return session


def aws_client(service, url, timeout=PATIENCE, authority=None):
    config = botocore.config.Config(
        retries={"total_max_attempts": 1, "mode": "standard"},
        defaults_mode="legacy",
        proxies={},
        connect_timeout=timeout,
        read_timeout=timeout,
    )
    client = _aws_session().create_client(
        service,
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
        verify=authority,
        config=config,
    )
    return closing(client)


def with_botocore(url, timeout=PATIENCE, authority=None):
    with aws_client("sqs", url, timeout, authority) as client:
        client.list_queues()


def _model_options(http_client, url, timeout, authority):
    return {
        "base_url": url,
        "api_key": "dummy",
        "max_retries": 0,
        "timeout": timeout,
        "http_client": http_client(trust_env=False, verify=trusting(authority)),
    }


_CHAT = {"model": "dummy", "max_tokens": 1, "messages": [{"role": "user", "content": "hello"}]}


def with_openai(url, timeout=PATIENCE, authority=None):
    options = _model_options(openai.DefaultHttpxClient, url, timeout, authority)
    with openai.OpenAI(**options) as client:
        client.chat.completions.create(**_CHAT)


async def with_async_openai(url, timeout=PATIENCE, authority=None):
    options = _model_options(openai.DefaultAsyncHttpxClient, url, timeout, authority)
    async with openai.AsyncOpenAI(**options) as client:
        await client.chat.completions.create(**_CHAT)


def with_anthropic(url, timeout=PATIENCE, authority=None):
    options = _model_options(anthropic.DefaultHttpxClient, url, timeout, authority)
    with anthropic.Anthropic(**options) as client:
        client.messages.create(**_CHAT)


async def with_async_anthropic(url, timeout=PATIENCE, authority=None):
    options = _model_options(anthropic.DefaultAsyncHttpxClient, url, timeout, authority)
    async with anthropic.AsyncAnthropic(**options) as client:
        await client.messages.create(**_CHAT)


def streaming_openai(url):
    with openai.OpenAI(**_model_options(openai.DefaultHttpxClient, url, PATIENCE, None)) as client:
        list(client.chat.completions.create(**_CHAT, stream=True))


async def streaming_async_anthropic(url):
    options = _model_options(anthropic.DefaultAsyncHttpxClient, url, PATIENCE, None)
    async with anthropic.AsyncAnthropic(**options) as client:
        async for _ in await client.messages.create(**_CHAT, stream=True):
            pass


def streaming_bedrock(url):
    with aws_client("bedrock-runtime", url) as client:
        list(client.converse_stream(modelId="dummy", messages=[])["stream"])


CLIENTS = [
    with_httpx,
    with_async_httpx,
    with_requests,
    with_aiohttp,
    with_urllib,
    with_botocore,
    with_openai,
    with_async_openai,
    with_anthropic,
    with_async_anthropic,
]


def call(client, *arguments, **options):
    if (coroutine := client(*arguments, **options)) is not None:
        asyncio.run(coroutine)


def failure_of(client, *arguments, **options):
    try:
        call(client, *arguments, **options)
    except Exception as error:
        return error
    pytest.fail("the request succeeded")
