"""Reads the exceptions of HTTP clients by their shape, so that none of them has to be imported."""

import errno
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from io import BytesIO
from typing import Any, NamedTuple

_LONGEST_BODY = 1 << 16

# Class names, matched against all of an exception's bases. An ambiguous one has its module.
_NETWORK_TROUBLE = frozenset(
    {
        *("ConnectionError", "TimeoutError", "gaierror", "IncompleteRead", "SSLEOFError"),  # Python
        *("NetworkError", "TimeoutException", "RemoteProtocolError"),  # httpx
        *("Timeout", "ChunkedEncodingError"),  # requests
        *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
        *("ConnectionClosedError", "ResponseStreamingError"),  # botocore
        "APIConnectionError",  # OpenAI, Anthropic
        "urllib3.exceptions.ProtocolError",
    }
)
_BAD_CERTIFICATE = frozenset(
    {"SSLCertVerificationError", "CertificateError", "ServerFingerprintMismatch"}
)
_STATUS_IS_CODE = frozenset({"GoogleAPICallError"})
_UNREACHABLE = frozenset({errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH})

# A stream has begun with status 200 by the time it fails, so only its error's code says what went
# wrong. These are the codes of OpenAI, Anthropic, Bedrock and Google, in lower case.
_CODES_BY_STATUS = {
    400: "invalid_request_error validationexception",
    429: "rate_limit_error rate_limit_exceeded too_many_requests resource_exhausted throttling "
    "throttlingexception toomanyrequestsexception modelnotreadyexception",
    500: "api_error server_error internal_error internal_server_error internalerror "
    "internalfailure internalserverexception internalstreamfailure modelstreamerrorexception",
    503: "overloaded engine_overloaded server_is_overloaded slow_down slowdown unavailable "
    "service_unavailable service_unavailable_error serviceunavailableexception",
    504: "timeout_error modeltimeoutexception",
    529: "overloaded_error",
}
_STATUS_BY_CODE = {
    code: status for status, codes in _CODES_BY_STATUS.items() for code in codes.split()
}


class Reply(NamedTuple):
    """A server's answer, as carried by `error`."""

    #: For an error inside a stream, the status that its code stands for, or else 200.
    status: int
    error: BaseException
    is_inside_stream: bool = False

    def mentions(self, code: str) -> bool:
        return code.casefold() in self.body().casefold()

    def body(self) -> str:
        response = _attribute(self.error, "response")
        parts = [
            response.get("Error") if isinstance(response, dict) else _attribute(response, "text"),
            _attribute(self.error, "body"),
            _attribute(self.error, "message"),
        ]
        parts.append(_unread_body(_attribute(self.error, "fp")))
        return "\n".join(_text(part) for part in parts if part and not callable(part))

    def advises_retry(self) -> bool | None:
        """None unless the server says. A stream's headers were sent before it failed."""
        advice = "" if self.is_inside_stream else self._header("x-should-retry")
        return {"true": True, "false": False}.get(advice.strip().lower())

    def retry_after(self) -> float | None:
        with suppress(ValueError):
            if (milliseconds := float(self._header("retry-after-ms"))) >= 0:
                return milliseconds / 1000
        return _seconds_until(self._header("retry-after"))

    def _header(self, wanted: str) -> str:
        response = _attribute(self.error, "response")
        headers = (
            _metadata(response).get("HTTPHeaders")
            or _attribute(response, "headers")
            or _attribute(self.error, "headers")
        )
        for name, value in headers.items() if hasattr(headers, "items") else ():
            if _text(name).lower() == wanted:
                return _text(value)
        return ""


def reply_of(error: BaseException | None) -> Reply | None:
    for link in () if error is None else _chain(error, ("__cause__",)):
        response = _attribute(link, "response")
        for status in (
            _attribute(link, "status_code"),
            _attribute(response, "status_code"),
            _attribute(link, "status"),
            _metadata(response).get("HTTPStatusCode"),
            _attribute(link, "code") if _is_one_of(link, _STATUS_IS_CODE) else None,
        ):
            if isinstance(status, int) and 300 <= status <= 599:
                return Reply(int(status), link)
        if codes := _codes_in(link):
            return Reply(next(filter(None, map(_status_for, codes)), 200), link, True)
    return None


def _codes_in(error: BaseException) -> list[str]:
    """Those of an error that a stream has reported, the most specific first."""
    response, body = _attribute(error, "response"), _attribute(error, "body")
    if isinstance(response, dict):  # botocore
        body = response.get("Error")
    elif isinstance(body, dict) and isinstance(body.get("error"), dict):  # Anthropic
        body = body["error"]
    if not isinstance(body, dict):
        return []
    return [
        str(body[name]).lower() for name in ("Code", "code", "type", "status") if body.get(name)
    ]


def _status_for(code: str) -> int | None:
    # Gateways such as OpenRouter and vLLM give the status itself as the code.
    return int(code) if re.fullmatch("[45][0-9][0-9]", code) else _STATUS_BY_CODE.get(code)


def is_network_trouble(error: BaseException) -> bool:
    """A connection error or a timeout, unless a certificate is behind it."""
    behind = _chain(error, ("__cause__", "__context__", "reason"))
    if any(_is_one_of(link, _BAD_CERTIFICATE) or _is_tls_alert(link) for link in behind):
        return False
    return any(
        _is_one_of(link, _NETWORK_TROUBLE)
        or (isinstance(link, OSError) and link.errno in _UNREACHABLE)
        for link in _chain(error, ("__cause__", "reason"))
    )


def _is_tls_alert(error: BaseException) -> bool:
    """The server did not accept the client's certificate."""
    reason = str(_attribute(error, "reason")) if _is_one_of(error, frozenset({"SSLError"})) else ""
    return "CERTIFICATE" in reason or "UNKNOWN_CA" in reason


def _chain(error: BaseException, links: tuple[str, ...]) -> Iterator[BaseException]:
    found = [error]
    for current in found:
        yield current
        for name in links:
            linked = _attribute(current, name)
            if isinstance(linked, BaseException) and all(linked is not seen for seen in found):
                found.append(linked)


def _is_one_of(error: BaseException, names: frozenset[str]) -> bool:
    return any(
        base.__name__ in names or f"{base.__module__}.{base.__name__}" in names
        for base in type(error).__mro__
    )


def _attribute(holder: object, name: str) -> Any:
    # Properties raise all sorts of things, as for a body that was streamed and not read.
    with suppress(Exception):
        return getattr(holder, name)
    return None


def _metadata(response: object) -> dict[str, Any]:
    metadata = response.get("ResponseMetadata") if isinstance(response, dict) else None
    return metadata if isinstance(metadata, dict) else {}


def _unread_body(file: Any) -> bytes:
    """urllib's body can be read only once, and the node's caller may want it too."""
    with suppress(Exception):
        if isinstance(file, BytesIO):
            return file.getvalue()
        # Peeking at an empty body would wait for the server to hang up.
        if file.length != 0:
            return bytes(file.peek(_LONGEST_BODY))
    return b""


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _seconds_until(header: str) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        seconds = float(header)
        return seconds if seconds >= 0 else None
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(header)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return max(0.0, (moment - datetime.now(UTC)).total_seconds())
    return None
