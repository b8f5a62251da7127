"""Explains where upstream's agents went, to a program that imports them from this package."""

from typing import NoReturn

#: What `yaab` holds in upstream's release 0.4.0: its top-level names, and the modules that we lack.
_NAMES = """
Agent AgentTool ApprovalDecision ApprovalPending ApprovalRequest ApprovalRequired ApprovalStore
ArtifactManager BACKEND Branch CancellationToken Condition Content CronStore Decision Document
DurableBackends EvalCase EvalSet Event EventType Flow FunctionTool GovernanceError Guard
InMemoryApprovalStore InMemoryRunStore InMemoryTraceStore KeepAll KnowledgeBase KnowledgeBaseMemory
LoopAgent MapAgent MaxStepsExceeded MemoryExtractor MemoryManager Message ModelError ModelRouter
OpenAPITool OutputValidationError ParallelAgent Part PartKind Pending PolicyViolation
PostgresArtifactService PromptRegistry RedisArtifactService RedisRateLimiter RelevanceFilter
ResumeBundle RetryPolicy RouterAgent RunCancelled RunContext RunRecord RunResult RunStatus RunStore
RunWorker Runner SQLiteApprovalStore SQLiteArtifactService SQLiteRunStore SQLiteTraceStore
SequentialAgent SessionManager Skill State Step StoreCancellationToken SummarizeHistory Swarm
ToolApprovalPlugin ToolAuth ToolAuthRequired ToolCredential ToolError ToolTrajectoryMatch TraceStore
TruncateMessages Usage UsageLimitExceeded UsageLimits YaabError a2a agent agent_from_dict
agent_from_yaml agui and_ artifacts ask_user auth available_components available_metrics batch
batch_embed batch_map batch_run capabilities coding_agent conditions config content context
default_usage_limits deploy deploy_backends durable_backends eval expr extensions failed flow
get_component get_metric governance harness limits loop_exhausted memory models multiagent not_
observability ok openai_compat openai_compat_app openapi_toolset optimize or_ output_contains
plugins prompts rag ratelimiters register_component register_metric run_cli runner runner_from_dict
runs serve sessions skills skipped state state_eq state_ge streaming testing timed_out tool tools
types voice warn_if_ephemeral web when
"""
#: This package has its own of these.
_OURS = {"Event": "yaab.graph", "RetryPolicy": "yaab.graph", "YaabError": "yaab.exceptions"}
_SUBDIRECTORY = "packaging/yaab-graph"


def refuse_attribute(name: str) -> NoReturn:
    raise AttributeError(_advice_on(name) or f"module 'yaab' has no attribute {name!r}")


class Finder:
    """Is asked last, for a module that was not found. `from yaab import Agent` looks for one too.

    That statement drops the message of an AttributeError, and to raise anything else for a missing
    attribute would break `hasattr`.
    """

    @staticmethod
    def find_spec(module: str, path: object = None, target: object = None) -> None:
        package, _, name = module.partition(".")
        if package == "yaab" and (advice := _advice_on(name)):
            raise ModuleNotFoundError(advice)


def _advice_on(name: str) -> str | None:
    if name not in _NAMES.split():
        return None
    ours = f" Its own {name} is in {_OURS[name]}." if name in _OURS else ""
    return (
        f"yaab.{name} is part of upstream's yaab-sdk. The yaab-sdk that is installed here takes "
        f"its place, and has only the graph layer.{ours} To have upstream's as yaab and this one "
        f"as yaab_graph, run: pip install yaab-sdk==0.4.0 {_second_distribution()}"
    )


def _second_distribution() -> str:
    """As an argument for pip. It is not on PyPI, so it comes from where this one came from."""
    # Every program imports this module, and few get here.
    import json
    import shlex
    from importlib.metadata import distributions
    from pathlib import Path
    from urllib.parse import unquote, urlsplit

    for installed in distributions(name="yaab-sdk"):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        if vcs := origin.get("vcs_info"):
            address = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
            return shlex.quote(f"{address}#subdirectory={_SUBDIRECTORY}")
        if origin.get("url", "").startswith("file:"):
            path = Path(unquote(urlsplit(origin["url"]).path))
            twin = path.parent / path.name.replace("yaab_sdk", "yaab_graph")
            source = path / _SUBDIRECTORY if path.is_dir() else twin
            if source != path and source.exists():
                return shlex.quote(str(source))
    return f"path/to/checkout/{_SUBDIRECTORY}"
