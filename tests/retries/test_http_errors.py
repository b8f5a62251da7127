"""Exceptions and headers that the real clients cannot be made to give on loopback."""

import errno
import io
import socket
import urllib.error
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.retries.errors import error_with
from yaab._program import http_errors
from yaab.exceptions import NodeTimeoutError
from yaab.graph import RemoteRetryPolicy

POLICY = RemoteRetryPolicy(jitter=None)
BY_CODE = RemoteRetryPolicy(recoverable_statuses={400: ["Busy"]})


class Noon(datetime):
    @classmethod
    def now(cls, tz):
        return datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("0", 0),
        (" 2.5 ", 2.5),
        (4, 4),
        (b"4", 4),
        ("30", 30),
        ("9" * 400, 30),
        ("Tue, 01 Jan 2030 12:00:20 GMT", 20),
        ("Tuesday, 01-Jan-30 12:00:20 GMT", 20),
        ("Tue Jan  1 12:00:20 2030", 20),
        ("Tue, 01 Jan 2030 14:00:20 +0200", 20),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 30),
    ],
    ids=lambda value: str(value)[:32],
)
def test_retry_after_is_read_in_each_of_its_forms(monkeypatch, header, seconds):
    monkeypatch.setattr(http_errors, "datetime", Noon)
    error = error_with(status=429, headers={"RETRY-after": header})
    assert RemoteRetryPolicy().delay_for(1, error) == seconds


@pytest.mark.parametrize("header", ["", "-1", "nan", "1, 2", "Tue, 99 Jan 2030 12:00:20 GMT", None])
def test_a_retry_after_that_makes_no_sense_is_ignored(header):
    assert POLICY.delay_for(2, error_with(status=429, headers={"Retry-After": header})) == 2


@pytest.mark.parametrize(
    "error",
    [
        ConnectionResetError(),
        BrokenPipeError(),
        TimeoutError(),
        NodeTimeoutError("slow"),
        socket.gaierror(socket.EAI_AGAIN, "try later"),
        urllib.error.URLError(OSError(errno.EHOSTUNREACH, "no route")),
    ],
    ids=repr,
)
def test_pythons_own_network_errors_are_retried(error):
    assert POLICY.should_retry(error)


@pytest.mark.parametrize(
    "error",
    [
        ValueError("503 Service Unavailable"),
        FileNotFoundError(errno.ENOENT, "missing"),
        urllib.error.URLError("unknown url type"),
        error_with(status="failed"),
        error_with(status=200),
        error_with(status=1503),
        error_with(response={"ResponseMetadata": "none"}),
    ],
)
def test_anything_else_is_not_retried(error):
    assert not POLICY.should_retry(error)


@pytest.mark.parametrize("handled", [ConnectionError(), error_with(status=503)])
def test_a_bug_in_an_except_block_is_not_retried(handled):
    assert not POLICY.should_retry(error_with(KeyError, __context__=handled))


def test_the_outermost_status_counts():
    assert not POLICY.should_retry(error_with(status=404, __cause__=error_with(status=503)))


def test_causes_may_form_a_circle():
    first = ValueError()
    first.__cause__ = error_with(__cause__=first)
    assert not POLICY.should_retry(first)


@pytest.mark.parametrize("headers", ["text", 7, [("Retry-After", "5")], object()])
def test_headers_that_are_no_mapping_are_ignored(headers):
    assert POLICY.delay_for(1, error_with(status=503, headers=headers)) == 1


def test_properties_that_raise_are_passed_over():
    class Touchy(Exception):
        status = 400
        message = "Busy"
        response = headers = body = property(lambda self: 1 / 0)

    assert BY_CODE.should_retry(Touchy())
    assert POLICY.delay_for(1, Touchy()) == 1


def test_an_exception_that_is_falsy_is_still_read():
    class NoDetails(Exception):
        def __len__(self):
            return 0

    assert POLICY.delay_for(1, error_with(NoDetails, status=429, headers={"Retry-After": 9})) == 9


def test_a_method_is_not_taken_for_the_body():
    def Busy():
        pass

    assert not BY_CODE.should_retry(error_with(status=400, response=SimpleNamespace(text=Busy)))


def test_the_body_of_a_urllib_error_made_by_hand_is_read():
    error = urllib.error.HTTPError("", 400, "Bad Request", {}, io.BytesIO(b"Busy"))
    assert BY_CODE.should_retry(error)
    assert error.read() == b"Busy"
