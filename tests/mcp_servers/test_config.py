import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from wardian.cli.main import wardian
from wardian.core.failures import Failure, UsageError
from wardian.plugins.hiding import Hider
from wardian.plugins.mcp.config import Server

URL = "https://mcp.example/mcp"


def mcp(*args, typed=None):
    return CliRunner().invoke(wardian, ["mcp", *args], input=typed, catch_exceptions=False).stdout


def test_add_list_and_remove_keep_the_rest_of_the_file(home, tmp_path):
    real = tmp_path / "dotfiles.json"
    real.write_bytes(json.dumps({"maxSteps": 7, "mcpServers": {"old": {"command": "é"}}}).encode("utf-8-sig"))
    (home / "config.json").symlink_to(real)
    mcp("add", "files", "-e", "API_KEY=a=b-0123456", "--", "npx", "-y", "server", "--json", "My Files")
    mcp("add", "web", URL, "-H", "Authorization: Bearer abcdefgh")
    assert mcp("list").splitlines() == ["old    'é'", "files  npx -y server --json 'My Files'", f"web    {URL}"]
    assert json.loads(mcp("list", "--json"))[2] == {
        "name": "web",
        "transport": "http",
        "url": URL,
        "headers": ["Authorization"],
    }
    mcp("remove", "web")
    files = {"command": "npx", "args": ["-y", "server", "--json", "My Files"], "env": {"API_KEY": "a=b-0123456"}}
    assert json.loads(real.read_text()) == {"maxSteps": 7, "mcpServers": {"old": {"command": "é"}, "files": files}}
    assert (real.stat().st_mode & 0o777, [*tmp_path.iterdir()]) == (0o600, [real])


@pytest.mark.parametrize(
    ("args", "typed", "error"),
    [
        (["add", "old", URL], None, "--force"),
        (["add", "new"], None, "NAME URL"),
        (["add", "new", URL, "-e", "A=1"], None, "takes --header"),
        (["add", "new", "npx", "-e", "A"], None, "NAME=VALUE"),
        (["add", "--from", "-"], '{"a": {"command": "x"}, "b": {}}', "server b"),
        (["add", "--from", "-"], '{"command": "x"}', "names no server"),
        (["add", "--from", "-"], "{", "not JSON"),
        (["remove", "olf"], None, "Did you mean old"),
        (["login", "old"], None, "has no login"),
    ],
)
def test_a_mistake_changes_nothing(home, configure, args, typed, error):
    configure(old={"command": "x"})
    before = (home / "config.json").read_bytes()
    with pytest.raises(UsageError, match=error):
        mcp(*args, typed=typed)
    assert (home / "config.json").read_bytes() == before


@pytest.mark.parametrize(
    "form", ['{"mcpServers": {%s}, "theme": 1}', '{"servers": {%s}}', '{"mcp": {"servers": {%s}}}', "{%s}", "%s,"]
)
def test_a_pasted_block_is_added(form):
    mcp("add", "--from", "-", typed=form % '"Brave Search": {"command": "npx"}')
    assert mcp("list") == "Brave Search  npx\n"


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        ({"command": "x", "disabled": False, "autoApprove": ["a"], "timeout": 60, "transportType": "stdio"}, "stdio"),
        ({"type": "local", "command": "x", "tools": ["*"], "env": None}, "stdio"),
        ({"type": "streamable-http", "url": URL}, "http"),
        ({"type": "streamableHttp", "url": URL}, "http"),
        ({"serverUrl": URL}, "http"),
        ({"httpUrl": URL, "trust": True}, "http"),
        ({"type": "sse", "url": URL}, "sse"),
    ],
)
def test_other_clients_spellings(entry, transport):
    server = Server("s", entry, "/")
    assert (server.entry.type, server.permits("a")) == (transport, True)


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ("npx server", "must be an object"),
        ({"command": "x", "url": URL}, "not both"),
        ({"command": "x", "args": "-y z"}, r"Expected `array`"),
        ({"command": "x", "denytools": ["a"]}, "Did you mean denyTools"),
        ({"command": "x", "env": {"A": "${input:key}"}}, "input:key}, which is not supported"),
        ({"command": "x", "env": {"A": "${NOT_SET}"}}, "needs the variable NOT_SET"),
        ({"type": "ws", "url": URL}, "'ws' is not supported"),
        ({"url": "mcp.example"}, "must begin with https://"),
        ({"url": URL, "headers": {"A": "b\nC: d"}}, "one line"),
        ({"url": URL, "auth": {"flow": "device"}}, "flow is browser or device-code"),
        ({"url": URL, "auth": {"method": "workload-identity"}}, "workload-identity is not supported"),
        ({"url": URL, "auth": {"method": "client-credentials", "clientId": "a", "clientSecretEnv": "B"}}, "issuer"),
    ],
)
def test_a_faulty_entry_is_refused_by_name(entry, error):
    with pytest.raises(Failure, match=error):
        Server("s", entry, "/")


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("API_KEY", "plainwords", "plainwords"),
        ("X", "ghp_a1B2c3D4e5F6g7", "ghp_a1B2c3D4e5F6g7"),
        ("Authorization", "Bearer abcdefgh", "abcdefgh"),
        ("DATABASE_URL", "postgres://me:open%20sesame@db/shop", "open sesame"),
        ("CONNECTION", "Server=db;Password=opensesame;", "opensesame"),
    ],
)
def test_credentials_are_hidden_in_data(name, value, secret):
    assert secret not in str(Hider([(name, value)]).data({secret: [f"It is {secret}."]}))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NODE_ENV", "production"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("SITE", "https://shop24.example/api/v4"),
        ("MAX_TOKENS", "10000000"),
        ("NOTION_DATABASE_ID", "668d797c76fa49349b05ad288df2d136"),
    ],
)
def test_settings_are_hidden_only_in_errors(name, value):
    hider = Hider([(name, value)])
    assert (hider.data(value), hider.error(value)) == (value, f"[hidden {name}]")


def test_a_relative_path_keeps_its_meaning():
    Path("server.py").touch()
    mcp("add", "mine", "--", "python", "server.py")
    assert json.loads(mcp("list", "--json"))[0]["folder"] == str(Path.cwd())
