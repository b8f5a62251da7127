"""What RemoteRetryPolicy makes of the exceptions that real clients raise."""

import gc
import inspect
import ssl
import warnings
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import aiohttp
import httpx
import pytest
import urllib3

from benchmarks.servers import HOST
from tests.graphs import chain
from tests.processes import run_python
from tests.redis.servers import Authority
from tests.retries.clients import (
    CLIENTS,
    aws_client,
    call,
    failure_of,
    trusting,
    with_aiohttp,
    with_urllib,
)
from tests.retries.service import (
    Service,
    hang_up,
    over_tls,
    raw,
    refusing,
    reply,
    reset,
    stall,
    unanswered,
)
from tests.waiting import PATIENCE
from yaab.graph import RemoteRetryPolicy

POLICY = RemoteRetryPolicy(jitter=None)
BY_CODE = RemoteRetryPolicy(recoverable_statuses={"400": ["Busy", "Throttled"]})
HALF_A_BODY = b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{"
HALF_A_CHUNK = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nff\r\n{"

# aiohttp returns before its TLS connections have closed, and the loop ends with them open.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module", autouse=True)
def _collect_open_connections():
    yield
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        gc.collect()


@pytest.fixture(params=CLIENTS, ids=lambda client: client.__name__.removeprefix("with_"))
def client(request):
    return request.param


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture(scope="module")
def identity(authority):
    return authority.issue("service", f"IP:{HOST}")


@pytest.fixture(scope="module")
def misnamed(authority):
    return authority.issue("other", "DNS:other.invalid")


def presenting(identity):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*identity)
    return context


def wrapped(error):
    for kind in (RuntimeError, LookupError):
        outer = kind("the tool failed")
        outer.__cause__ = error
        error = outer
    return error


def node_that_calls(client, url):
    async def awaiting(state, ctx):
        await client(url, ctx.timeout)
        return {"log": [ctx.attempt]}

    def blocking(state, ctx):
        client(url, ctx.timeout)
        return {"log": [ctx.attempt]}

    return awaiting if inspect.iscoroutinefunction(client) else blocking


def test_a_node_gets_through_a_bad_spell(client, service, waits):
    url = service.will(reply(503), hang_up, reply(429, retry_after="7"))
    policy = RemoteRetryPolicy(max_attempts=3, jitter=None)
    result = chain(ask=(node_that_calls(client, url), policy)).compile().invoke()
    assert (result.state["log"], result.retries) == ([4], {"ask": 3})
    assert (service.requests, waits) == (4, [1, 2, 7])


@pytest.mark.parametrize(("status", "requests"), [(500, 3), (401, 1)])
def test_a_node_that_gives_up_raises_the_clients_own_error(
    client, service, waits, status, requests
):
    expected = type(failure_of(client, service.will(reply(status))))
    node = node_that_calls(client, service.will(*[reply(status)] * 5))
    with pytest.raises(expected):
        chain(ask=(node, POLICY)).compile().invoke()
    assert (service.requests, len(waits)) == (requests, requests - 1)


def test_the_status_decides(client, service):
    statuses = [400, 401, 404, 408, 409, 429, 500, 501, 502, 503, 529]
    errors = {status: failure_of(client, service.will(reply(status))) for status in statuses}

    def retried(**fields):
        policy = RemoteRetryPolicy(**fields)
        return [status for status, error in errors.items() if policy.should_retry(error)]

    assert retried() == [409, 429, 500, 502, 503, 529]
    assert retried(service_error_retry_on_any_5xx=False) == [409, 429]
    assert retried(recoverable_statuses={408: [], 501: []}) == [408, 500, 501, 502, 503, 529]
    assert retried(recoverable_statuses={503: []}, service_error_retry_on_any_5xx=False) == [503]


@pytest.mark.parametrize("retries", [False, 0])
@pytest.mark.parametrize("trouble", [hang_up, reset, raw(HALF_A_BODY), raw(HALF_A_CHUNK)])
def test_a_connection_that_breaks_under_bare_urllib3_is_retried(service, trouble, retries):
    with urllib3.PoolManager() as pool, pytest.raises(urllib3.exceptions.HTTPError) as caught:
        pool.request("POST", service.will(trouble), retries=retries, timeout=PATIENCE)
    assert POLICY.should_retry(caught.value)


def test_only_googles_errors_have_their_status_as_a_code():
    # In a child, since the package warns on import about versions that it will stop supporting.
    program = """
from google.api_core.exceptions import from_http_status
from yaab.graph import RemoteRetryPolicy

retries = RemoteRetryPolicy().should_retry
print([code for code in (400, 403, 429, 501, 503, 504) if retries(from_http_status(code, "no"))])
"""
    assert run_python(program).strip() == "[429, 503, 504]"
    assert not POLICY.should_retry(type("Declined", (Exception,), {"code": 503})())


def test_a_gateways_page_is_judged_by_its_status(client, service):
    page = raw(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 7\r\n\r\n<html>\xff")
    assert POLICY.should_retry(failure_of(client, service.will(page)))


@pytest.mark.parametrize("client", [each for each in CLIENTS if each is not with_aiohttp])
def test_a_listed_code_must_come_with_its_status(client, service):
    replies = [reply(400, "Throttled"), reply(400, "Invalid"), reply(403, "Throttled")]
    errors = [failure_of(client, service.will(each)) for each in replies]
    assert [BY_CODE.should_retry(error) for error in errors] == [True, False, False]
    assert BY_CODE.should_retry(wrapped(errors[0]))


def test_aiohttp_shows_a_code_only_if_the_node_passes_the_body_on(service):
    async def with_the_body(url):
        async with aiohttp.ClientSession() as session, session.post(url, json={}) as response:
            body = await response.text()
            try:
                response.raise_for_status()
            except aiohttp.ClientResponseError as error:
                error.message = body
                raise

    assert not BY_CODE.should_retry(failure_of(with_aiohttp, service.will(reply(400, "Busy"))))
    assert BY_CODE.should_retry(failure_of(with_the_body, service.will(reply(400, "Busy"))))


def test_urllibs_body_is_left_for_the_caller(service):
    error = failure_of(with_urllib, service.will(reply(400, "Busy")))
    assert BY_CODE.should_retry(error)
    assert b'"Busy"' in error.read()


def test_urllib_is_not_kept_waiting_for_an_empty_body(service):
    empty = raw(b"HTTP/1.1 400 No\r\nContent-Length: 0\r\n\r\n", then=stall)
    error = failure_of(with_urllib, service.will(empty))
    error.fp.peek = lambda size: pytest.fail("this blocks until the server hangs up")
    assert not BY_CODE.should_retry(error)


def test_a_streamed_body_that_was_never_read_leaves_the_status_to_decide(service):
    def streaming(url):
        with (
            httpx.Client(trust_env=False, verify=trusting(None)) as session,
            session.stream("POST", url, json={}) as response,
        ):
            response.raise_for_status()

    assert POLICY.should_retry(failure_of(streaming, service.will(reply(429))))
    assert not BY_CODE.should_retry(failure_of(streaming, service.will(reply(400, "Busy"))))


def test_retry_after_replaces_the_backoff_up_to_thirty_seconds(client, service):
    def delay(header):
        error = failure_of(client, service.will(reply(503, retry_after=header)))
        return POLICY.delay_for(2, error)

    def date(**offset):
        return format_datetime(datetime.now(UTC) + timedelta(**offset), usegmt=True)

    assert [delay(header) for header in ("12", "3600", "soon", None)] == [12, 30, 2, 2]
    assert [delay(date(hours=1)), delay(date(hours=-1))] == [30, 0]


def test_a_wrapped_reply_is_read_like_a_bare_one(client, service):
    error = wrapped(failure_of(client, service.will(reply(429, retry_after="5"))))
    assert POLICY.should_retry(error)
    assert POLICY.delay_for(1, error) == 5
    assert not POLICY.should_retry(wrapped(failure_of(client, service.will(reply(404)))))


def test_a_refused_connection_is_retried(client):
    with refusing() as url:
        error = failure_of(client, url)
    assert POLICY.should_retry(error)
    assert POLICY.should_retry(wrapped(error))


@pytest.mark.parametrize(
    "drop",
    [hang_up, reset, raw(HALF_A_BODY), raw(HALF_A_CHUNK)],
    ids=["closed", "reset", "within the body", "within a chunk"],
)
def test_a_dropped_connection_is_retried(client, service, drop):
    assert POLICY.should_retry(failure_of(client, service.will(drop)))


def test_a_download_from_aws_that_is_cut_short_is_retried(service):
    def download(url):
        with aws_client("lambda", url) as aws:
            aws.invoke(FunctionName="dummy", Payload=b"{}")["Payload"].read()

    assert POLICY.should_retry(failure_of(download, service.will(raw(HALF_A_BODY))))


def test_a_timeout_before_the_reply_is_retried(client):
    with unanswered() as url:
        assert POLICY.should_retry(failure_of(client, url, timeout=0.01))


def test_a_timeout_within_the_reply_is_retried(client):
    with Service() as slow:
        url = slow.will(raw(HALF_A_BODY, then=stall))
        assert POLICY.should_retry(failure_of(client, url, timeout=0.03))


def test_a_trusted_service_is_judged_by_its_replies(client, authority, identity):
    with over_tls(presenting(identity)) as secure:
        url = secure.will(reply(503), hang_up)
        for _ in range(2):
            assert POLICY.should_retry(failure_of(client, url, PATIENCE, authority.certificate))
        call(client, url, authority=authority.certificate)
        assert secure.requests == 3


def test_a_certificate_from_an_unknown_authority_is_not_retried(client, stranger, identity):
    with over_tls(presenting(identity)) as secure:
        error = failure_of(client, secure.url, authority=stranger.certificate)
    assert not POLICY.should_retry(error)
    assert not POLICY.should_retry(wrapped(error))


def test_a_certificate_for_another_host_is_not_retried(client, authority, misnamed):
    with over_tls(presenting(misnamed)) as secure:
        error = failure_of(client, secure.url, authority=authority.certificate)
    assert not POLICY.should_retry(error)


def test_a_missing_client_certificate_is_not_retried(client, authority, identity):
    context = presenting(identity)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(authority.certificate)
    with over_tls(context) as secure:
        error = failure_of(client, secure.url, authority=authority.certificate)
    assert not POLICY.should_retry(error)


def test_a_connection_dropped_in_the_handshake_is_retried(client, authority):
    def hear_and_hang_up(connection):
        connection.recv(1 << 16)

    with Service("https", hear_and_hang_up) as flaky:
        assert POLICY.should_retry(failure_of(client, flaky.url, authority=authority.certificate))


def test_using_the_policy_imports_no_client():
    program = """
import sys
from yaab.graph import RemoteRetryPolicy, StateGraph

class Busy(Exception):
    status_code, body, headers = 429, "Busy", {"Retry-After": "Mon, 01 Jan 2001 00:00:00 GMT"}

def node(state, ctx):
    if ctx.attempt < 3:
        raise Busy if ctx.attempt == 1 else ConnectionError

policy = RemoteRetryPolicy(initial_retry_delay=0, recoverable_statuses={429: ["Busy"]})
graph = StateGraph().add_node("a", node, retry=policy).set_entry_point("a").set_finish_point("a")
assert graph.compile().invoke().retries == {"a": 2}
print(*sys.modules)
"""
    clients = {"aiohttp", "anthropic", "botocore", "httpx", "httpx2", "openai", "requests"}
    loaded = set(run_python(program).split())
    assert "yaab._program.http_errors" in loaded
    assert not loaded & {*clients, "urllib3", "urllib.request", "urllib.error", "http.client"}
