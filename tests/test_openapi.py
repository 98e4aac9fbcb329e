"""What operators and authors of clients rely on: the OpenAPI document, the guards, health and metrics."""

import random
import re

import httpx
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance
from support.chat import config, conversation
from support.mock import CHAT

OPEN = {"/healthz", "/v1/sign-in"}
EXAMPLES = 12
PREDEFINED = ("openai", "anthropic", "chatgpt", "ollama")
# Fields that can name a file on the daemon's machine, by the operations that have them.
FILE_FIELDS = {
    "/v1/backup": "path",
    "/v1/export": "path",
    "/v1/import/path": "path",
    "/v1/summarize": "provider",
    "/v1/sessions/{key}/compact": "provider",
}


@pytest.fixture
def daemon(tersely, mock):
    """Every provider that a generated request could name leads to the mock."""
    settings = config(mock)
    settings["models"]["providers"] |= {name: mock.provider(CHAT) for name in PREDEFINED}
    return tersely.start(settings)


def operations(document):
    return [(method, path, it) for path, item in document["paths"].items() for method, it in item.items()]


def test_the_document_is_valid_and_each_operation_has_its_security_and_the_error_body(daemon):
    document = daemon.get("/openapi.json")
    validate(document)
    assert document["components"]["securitySchemes"] == {"token": {"type": "http", "scheme": "bearer"}}
    assert "String" not in document["components"]["schemas"]
    for _, path, operation in operations(document):
        assert operation["summary"], path
        assert operation["security"] == [{} if path in OPEN else {"token": []}], path
        error = operation["responses"]["default"]["content"]["application/json"]["schema"]
        assert error == {"$ref": "#/components/schemas/ErrorBody"}, path


def test_no_data_is_served_without_the_token_or_to_a_foreign_host_or_origin(daemon):
    daemon.session().append(conversation(1))
    asked = [(method, re.sub(r"\{\w+\}", "main", path)) for method, path, _ in operations(daemon.get("/openapi.json"))]
    with httpx.Client(base_url=daemon.url, trust_env=False) as stranger:
        for method, path in asked:
            assert path in OPEN or stranger.request(method, path).status_code == 401, path
        assert stranger.post("/v1/sign-in", json={"code": ""}).status_code == 401
        assert stranger.get("/healthz").text == "ok\n"
        page = stranger.get("/")
        assert stranger.get("/console/%2e%2e/Cargo.toml").status_code == 404
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "http" not in policy
    for method, path in [*asked, ("get", "/"), ("get", "/console/main.js"), ("get", "/openapi.json")]:
        for foreign in [{"host": "evil.example"}, {"origin": "http://evil.example"}]:
            assert daemon.http.request(method, path, headers=foreign).status_code == 403, (path, foreign)


def test_metrics_count_what_happened(daemon):
    session = daemon.session("agent:ops:main")
    session.append(conversation(6))
    session.compact(provider="digest")
    session.turn("One.")
    session.turn("Two.")
    families = list(text_string_to_metric_families(daemon.http.get("/metrics").text))
    found = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert found[("tersely_turns_total",)] == 2
    assert found[("tersely_compactions_total",)] == 1
    assert found[("tersely_sessions", "ops")] == 1
    assert found[("tersely_plugin_calls_total", "digest")] == 1
    assert found[("tersely_plugin_seconds_total", "digest")] > 0
    unlabelled = [name for name, *labels in found if not labels]
    assert len(unlabelled) == len(daemon.get("/v1/status")["counters"]), "a counter has no metric"


def confine(case, folder):
    """Keeps generated names of files inside `folder`."""
    field = FILE_FIELDS.get(case.path)
    if field and not isinstance(case.body, dict):
        # A list would be read as the fields in their order.
        case.body = None
    elif field and isinstance(case.body.get(field), str):
        case.body[field] = str(folder / re.sub(r"\W", "_", case.body[field][:40], flags=re.ASCII))


def aim(case, session, choose):
    """Makes most cases about things that exist, so that they get past the first look-up."""
    if choose.random() < 0.25:
        return
    ids = session.append(conversation(3))["entryIds"]
    made = session.compact(provider="digest")["entryId"] if "checkpoints/" in case.path else None
    real = dict.fromkeys(["entryId", "anchorId", "before", "until"], choose.choice(ids))
    real |= {"id": made or ids[0], "model": "mock/m", "provider": "digest"}
    for part, known in [(case.path_parameters, real | {"key": session.key}), (case.query, real), (case.body, real)]:
        if isinstance(part, dict):
            part.update({name: known[name] for name in part if name in known and isinstance(part[name], str)})


def test_generated_requests_cause_no_server_error_and_get_the_documented_answers(daemon, tmp_path):
    document = daemon.get("/openapi.json")
    schemas = document["components"]["schemas"]
    for _, path, operation in operations(document):
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        fields = schemas.get(body.get("$ref", "").split("/")[-1], {}).get("properties", {})
        assert "path" not in fields or path in FILE_FIELDS, f"{path} takes a path: add it to FILE_FIELDS"

    checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
    bounds = settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    http, choose, failures, succeeded = requests.Session(), random.Random(0), [], set()
    http.trust_env = False

    def send(case):
        confine(case, tmp_path / "files")
        aim(case, daemon.session(f"fuzz-{choose.randrange(10**9)}"), choose)
        headers = {"Authorization": f"Bearer {daemon.token}"}
        response = case.call(base_url=daemon.url, session=http, headers=headers)
        if response.status_code == 200:
            succeeded.add(case.operation.label)
        try:
            case.validate_response(response, checks=checks)
        except BaseExceptionGroup as failure:
            failures.append(f"{case.operation.label}: {failure.message}")

    # The stream of events never ends.
    api = schemathesis.openapi.from_dict(document).exclude(path="/v1/events")
    every = [found.ok() for found in api.get_all_operations()]
    for operation in every:
        for mode in [GenerationMode.POSITIVE, *[GenerationMode.NEGATIVE] * bool(operation.body or operation.query)]:
            bounds(given(operation.as_strategy(generation_mode=mode))(lambda case: send(case)))()
    assert not failures, "\n".join(failures)
    assert len(succeeded) > 0.75 * len(every), {operation.label for operation in every} - succeeded
