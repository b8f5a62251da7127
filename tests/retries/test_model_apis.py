"""Errors inside the streams of the model APIs, and the headers that advise on retries."""

import json
import struct
from binascii import crc32

import pytest

from tests.graphs import chain
from tests.retries.clients import (
    failure_of,
    streaming_async_anthropic,
    streaming_bedrock,
    streaming_openai,
    with_anthropic,
    with_botocore,
    with_openai,
    with_urllib,
)
from tests.retries.errors import error_with
from tests.retries.service import reply, streamed
from yaab.graph import RemoteRetryPolicy

POLICY = RemoteRetryPolicy(jitter=None)
each_client = pytest.mark.parametrize(
    "client", [with_openai, with_anthropic, with_botocore, with_urllib]
)


def openai_error(headers="", **fields):
    error = {"error": {"message": "sorry", **fields}}
    return streaming_openai, streamed(f"data: {json.dumps(error)}\n\n".encode(), headers)


def anthropic_error(kind, headers=""):
    error = {"type": "error", "error": {"type": kind, "message": "sorry"}}
    event = f"event: error\ndata: {json.dumps(error)}\n\n"
    return streaming_async_anthropic, streamed(event.encode(), headers)


def bedrock_error(kind):
    """One message of AWS's binary event stream."""
    headers, payload = b"", b'{"message": "sorry"}'
    for name, value in {":message-type": "exception", ":exception-type": kind}.items():
        headers += struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value))
        headers += value.encode()
    message = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    for part in (headers + payload, b""):
        message += struct.pack(">I", crc32(message)) + part
    return streaming_bedrock, streamed(message)


@pytest.fixture
def raised(service):
    return lambda client, step: failure_of(client, service.will(step))


@pytest.mark.parametrize(
    ("case", "is_retried"),
    [
        (openai_error(type="server_error"), True),
        (openai_error(type="tokens", code="rate_limit_exceeded"), True),
        (openai_error(code="SERVER_IS_OVERLOADED"), True),
        (openai_error(code=502), True),
        (openai_error(code=402), False),
        (openai_error(type="insufficient_quota", code="insufficient_quota"), False),
        (openai_error(type="invalid_request_error", message="server_error is no model"), False),
        (anthropic_error("overloaded_error"), True),
        (anthropic_error("overloaded_error", "x-should-retry: false\r\n"), True),
        (anthropic_error("rate_limit_error"), True),
        (anthropic_error("api_error"), True),
        (anthropic_error("invalid_request_error"), False),
        (anthropic_error("billing_error"), False),
        (bedrock_error("throttlingException"), True),
        (bedrock_error("serviceUnavailableException"), True),
        (bedrock_error("modelStreamErrorException"), True),
        (bedrock_error("validationException"), False),
    ],
)
def test_an_error_inside_a_stream_is_retried_if_it_may_pass(raised, case, is_retried):
    error = raised(*case)
    assert POLICY.should_retry(error) is is_retried
    assert POLICY.should_retry(error_with(status_code=200, __cause__=error)) is is_retried


def test_the_fields_hold_for_errors_inside_streams(raised):
    overloaded = raised(*anthropic_error("overloaded_error"))
    assert not RemoteRetryPolicy(service_error_retry_on_any_5xx=False).should_retry(overloaded)
    throttled = raised(*bedrock_error("throttlingException"))
    assert not RemoteRetryPolicy(recoverable_statuses={}).should_retry(throttled)
    by_code = RemoteRetryPolicy(recoverable_statuses={429: ["ThrottlingException"], 200: ["warm"]})
    assert by_code.should_retry(throttled)
    assert by_code.should_retry(raised(*openai_error(code="warming_up")))
    assert not by_code.should_retry(raised(*openai_error(code="content_filter")))


def test_a_node_streams_again_after_an_overload(service, invoke):
    client, overloaded = anthropic_error("overloaded_error", "retry-after-ms: 1\r\n")
    url = service.will(overloaded, streamed(b""))
    app = chain(ask=(lambda state: client(url), POLICY)).compile()
    assert invoke(app).retries == {"ask": 1}
    assert service.requests == 2


@each_client
def test_retry_after_ms_goes_before_retry_after(raised, client):
    def delay(milliseconds):
        step = reply(429, retry_after="7", headers={"Retry-After-Ms": milliseconds})
        return POLICY.delay_for(1, raised(client, step))

    assert [delay(text) for text in ("250", "0", "99000", "soon", "-1")] == [0.25, 0, 30, 7, 7]


@each_client
def test_x_should_retry_overrules_the_status(raised, client):
    def is_retried(status, advice):
        step = reply(status, headers={"X-Should-Retry": advice})
        return POLICY.should_retry(raised(client, step))

    assert [is_retried(400, "true"), is_retried(503, "perhaps")] == [True, True]
    assert [is_retried(503, "false"), is_retried(429, "False")] == [False, False]


@each_client
def test_codes_that_are_listed_for_a_5xx_are_required_in_any_case(raised, client):
    policy = RemoteRetryPolicy(recoverable_statuses={503: ["SlowDown"]})
    steps = reply(503, "slowdown"), reply(503, "Retired"), reply(500, "Retired")
    assert [policy.should_retry(raised(client, step)) for step in steps] == [True, False, True]
