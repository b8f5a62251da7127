import json
import pickle
from http import HTTPStatus
from math import inf, nan
from threading import Event

import pytest
from pydantic import ValidationError

from tests.graphs import Logs, chain
from yaab.graph import RemoteRetryPolicy, RetryJitter, RetryPolicy

DEFAULTS = {
    "max_attempts": 2,
    "request_timeout": 600.0,
    "initial_retry_delay": 1.0,
    "max_retry_delay": 8.0,
    "backoff_factor": 2.0,
    "jitter": "full_and_equal_for_throttle",
    "service_error_retry_on_any_5xx": True,
    "recoverable_statuses": {"409": [], "429": []},
}


def test_the_defaults():
    assert RemoteRetryPolicy().model_dump(mode="json") == DEFAULTS
    assert (RetryPolicy().max_backoff, RetryPolicy().jitter) == (None, None)


def test_total_attempts_counts_the_first_try_in_both_policies():
    assert [RemoteRetryPolicy(max_attempts=n).total_attempts for n in (0, 20)] == [1, 21]
    assert [RetryPolicy(max_attempts=n).total_attempts for n in (1, 20)] == [1, 20]


@pytest.mark.parametrize(
    ("policy", "field", "values"),
    [
        (RemoteRetryPolicy, "max_attempts", [-1, 21, 1.5, None]),
        (RemoteRetryPolicy, "request_timeout", [0, -1, inf, nan, "long"]),
        (RemoteRetryPolicy, "initial_retry_delay", [-1, inf, nan, None]),
        (RemoteRetryPolicy, "max_retry_delay", [-1, inf, nan, None]),
        (RemoteRetryPolicy, "backoff_factor", [0, -1, inf, nan]),
        (RemoteRetryPolicy, "jitter", ["FULL", "some", 0.5]),
        (RemoteRetryPolicy, "service_error_retry_on_any_5xx", ["maybe", None]),
        (RemoteRetryPolicy, "recoverable_statuses", [[429], None, {429: "Busy"}, {429: [""]}]),
        (RemoteRetryPolicy, "recoverable_statuses", [{"4xx": []}, {42: []}, {600: []}]),
        (RemoteRetryPolicy, "max_retries", [3]),
        (RetryPolicy, "initial_interval", [0.1]),
        (RetryPolicy, "max_backoff", [-1, nan, "long"]),
        (RetryPolicy, "jitter", ["some", 0.5]),
    ],
)
def test_a_bad_value_is_refused_with_the_fields_name(policy, field, values):
    for value in values:
        with pytest.raises(ValidationError) as caught:
            policy(**{field: value})
        assert caught.value.errors()[0]["loc"][0] == field


@pytest.mark.parametrize("policy", [RetryPolicy, RemoteRetryPolicy])
@pytest.mark.parametrize("jitter", RetryJitter)
def test_a_jitter_can_be_given_by_its_lower_case_name(policy, jitter):
    assert policy(jitter=jitter.name.lower()).jitter is jitter


def test_statuses_and_codes_can_be_numbers():
    policy = RemoteRetryPolicy(recoverable_statuses={400: [1205], HTTPStatus.LOCKED: ("Held",)})
    assert policy.recoverable_statuses == {"400": ["1205"], "423": ["Held"]}


def test_policies_do_not_share_their_default_statuses():
    RemoteRetryPolicy().recoverable_statuses["429"].append("Busy")
    assert RemoteRetryPolicy().recoverable_statuses["429"] == []


def test_a_policy_survives_json_and_pickle():
    policy = RemoteRetryPolicy(jitter="equal", recoverable_statuses={400: ["Busy"]})
    assert RemoteRetryPolicy.model_validate_json(policy.model_dump_json()) == policy
    assert pickle.loads(pickle.dumps(policy)) == policy


@pytest.mark.parametrize(
    "extras",
    [
        {},
        {"request_timeout": None},
        {"_component_type": "RetryPolicy"},
        {"_component_type": "RetryPolicy", "id": "retry_policy", "_referenced_objects": {}},
        {"__metadata_info__": {}},
    ],
    ids=str,
)
def test_a_config_saved_by_wayflow_or_agent_spec_loads(extras):
    config, expected = DEFAULTS | {"max_attempts": 5} | extras, RemoteRetryPolicy(max_attempts=5)
    assert RemoteRetryPolicy(**config) == expected
    assert RemoteRetryPolicy.model_validate_json(json.dumps(config)) == expected
    assert RemoteRetryPolicy.model_validate(config) == expected
    assert extras.items() <= config.items()


def test_a_subclass_of_retry_policy_can_have_fields_of_any_type():
    class Stoppable(RetryPolicy):
        stop: Event

    stop = Event()
    assert Stoppable(stop=stop).stop is stop


def test_a_subclass_of_retry_policy_keeps_its_own_jitter_and_backoff(invoke, waits):
    class Linear(RetryPolicy):
        jitter: float = 0.25

        def backoff_for(self, attempt):
            return attempt + self.jitter

    invoke(chain(a=(Logs("a", failures=2), Linear())).compile())
    assert waits == [1.25, 2.25]
