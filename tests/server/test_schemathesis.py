"""Schemathesis needs an older jsonschema-rs than Wardian does, so uv gives it an environment of its own."""

import asyncio
import os
import shutil

import pytest

from wardian.testing import ScriptedModel

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,"
    "missing_required_header,ignored_auth"
)


@pytest.mark.slow
@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
@pytest.mark.timeout(900)
@pytest.mark.skipif(not shutil.which("uvx"), reason="needs uv")
async def test_generated_requests_get_documented_answers_and_break_nothing(serve, monkeypatch, tmp_path):
    monkeypatch.setattr("wardian.server.limits.SIGN_INS_A_MINUTE", 10**9)
    owner = await serve(model=ScriptedModel(*["Hi."] * 1000), multi_user=True, user_runs=10**6, rate_limit=10**9)
    # Not as the owner, who may name any model or address.
    user = await owner.user("ada")
    key = (await user.post("/auth/api-key", {"permissions": ["*"]}))["apiKey"]
    chat = await user.chat()
    known = "".join(f'"path.{name}" = "{chat[name]}"\n' for name in ("runId", "sessionId"))
    (config := tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{known}")
    for options in ["--config-file", config], []:
        process = await asyncio.create_subprocess_exec(
            "uvx", "schemathesis==4.32.5", *options, "run", f"{owner.server.url}/api/v1/openapi.json",
            f"--header=X-API-Key: {key}", "--seed=1", "--max-examples=15", f"--checks={CHECKS}",
            "--phases=coverage,fuzzing", "--generation-database=none", "--suppress-health-check=all",
            # The first never ends. The others would take the known session away.
            "--exclude-path=/api/v1/runtime/stream",
            *["--exclude-method=DELETE", "--exclude-path=/api/v1/chat/{sessionId}/clear"] * bool(options),
            stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT, env=os.environ | {"NO_COLOR": "1"},
        )  # fmt: skip
        report = (await process.communicate())[0].decode()
        assert process.returncode == 0, report
