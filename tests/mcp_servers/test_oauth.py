import base64
import hashlib
import json
import re
import secrets
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from mcp_servers.bank import Handler, Web
from mcp_servers.kit import execute, pausing, script, stored
from terminal.test_pty import Terminal

from wardian import Agent
from wardian.cli.main import main
from wardian.plugins.mcp import oauth

SECRET = "the-clients-secret"
DEVICE = "urn:ietf:params:oauth:grant-type:device_code"


class Guarded(Handler):
    """The bank behind an authorisation server, whose user agrees to everything."""

    def do_GET(self):
        origin, url = self.server.origin, urlsplit(self.path)
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            return self.send(200, {"resource": self.server.url, "authorization_servers": [origin]})
        if url.path.startswith("/.well-known/oauth-authorization-server"):
            names = ["authorization", "device_authorization", "token", "revocation"]
            about = {
                f"{name}_endpoint": f"{origin}/{name}" for name in names + ["registration"] * self.server.registers
            }
            about |= {"issuer": origin, "code_challenge_methods_supported": ["S256"]}
            return self.send(200, about | self.server.about)
        if url.path == "/authorization":
            asked = self.server.asked = dict(parse_qsl(url.query))
            return self.send(
                302, location=f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}"
            )
        return self.send(405)

    def do_POST(self):
        web = self.server
        if self.path == "/registration":
            web.registered = json.loads(self.body())
            return self.send(201, web.registered | {"client_id": "registered"})
        if self.path == "/device_authorization":
            web.asked = dict(parse_qsl(self.body().decode())) | {"basic": self.headers.get("authorization")}
            code = {"device_code": "d", "user_code": "WDJB-MJHT", "verification_uri": f"{web.origin}/enter"}
            return self.send(200, code | {"expires_in": 600}) if web.code is None else self.send(*web.code)
        if self.path == "/revocation":
            web.issued.clear()
            return self.send(200, {})
        if self.path == "/token":
            form = dict(parse_qsl(self.body().decode()))
            if web.refusals:
                return self.send(503) if (error := web.refusals.pop(0)) == "down" else self.send(400, {"error": error})
            proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest())
            valid = {
                "authorization_code": proof.decode().rstrip("=") == web.asked.get("code_challenge"),
                DEVICE: form.get("device_code") == "d",
                "refresh_token": form.get("refresh_token") == "renew-me",
                "client_credentials": form.get("client_secret") == SECRET,
            }
            if not valid[form["grant_type"]] or form.get("resource") != web.resource:
                return self.send(401, {"error": "invalid_client"})
            web.grants.append(form["grant_type"])
            web.issued.append(secrets.token_hex())
            return self.send(200, {"access_token": web.issued[-1], "token_type": "Bearer", "refresh_token": "renew-me"})
        if (token := self.headers.get("authorization", "").removeprefix("Bearer ")) in web.issued:
            self.headers["x-api-key"] = token
            return super().do_POST()
        self.body()
        challenge = f'Bearer resource_metadata="{web.origin}/.well-known/oauth-protected-resource/mcp"'
        return self.send(401, www_authenticate=challenge)


@pytest.fixture
def web(bank, tmp_path, monkeypatch):
    browser = tmp_path / "browser.py"
    browser.write_text("import sys, urllib.request\nurllib.request.urlopen(sys.argv[1])")
    monkeypatch.setenv("BROWSER", f"{sys.executable} {browser} %s")
    with Web(bank, Guarded) as web:
        web.issued, web.grants, web.asked, web.registers = [], [], {}, True
        web.about, web.refusals, web.code, web.resource = {}, [], None, web.url
        yield web


@pytest.mark.slow
def test_a_run_asks_for_a_login_and_then_uses_and_renews_its_token(bank, web, home, configure, cli):
    configure(bank=(entry := {"url": web.url}))
    assert "wardian mcp login bank" in execute(entry, "1").error
    assert web.asked == {}
    cli("mcp", "login", "bank")
    assert {path.stat().st_mode & 0o777 for path in (home / "mcp-tokens").iterdir()} == {0o600}
    assert execute(entry, "bank.echo().data.given.key").output == "[hidden token]"
    assert web.issued.pop().encode() not in stored(home)
    assert execute(entry, "bank.pay({amount: 1}).ok").output is True
    assert (web.grants, bank.paid) == (["authorization_code", "refresh_token"], [1])
    cli("mcp", "logout", "bank")
    assert "wardian mcp login bank" in execute(entry, "1").error
    assert web.issued == []


@pytest.mark.slow
def test_a_client_that_was_registered_by_hand(web, configure, cli):
    web.registers = False
    configure(bank={"url": web.url})
    assert "clientId" in cli("mcp", "login", "bank", exits=1).stderr
    auth = {"clientId": "ours", "scopes": ["read", "pay"], "redirectUri": "http://127.0.0.1:0/back"}
    configure(bank={"url": web.url, "auth": auth})
    cli("mcp", "login", "bank")
    assert (web.asked["client_id"], web.asked["scope"]) == ("ours", "read pay")
    assert re.fullmatch(r"http://127.0.0.1:\d+/back", web.asked["redirect_uri"])
    Path("look.js").write_text(script("bank.balance().ok"))
    assert cli.json("exec", "look.js", "--auto-approve")["output"] is True


def test_client_credentials(web, home, monkeypatch):
    auth = {"method": "client-credentials", "clientId": "ours", "clientSecretEnv": "SECRET", "issuer": web.origin}
    entry = {"url": web.url, "auth": auth}
    assert "needs the variable SECRET" in execute(entry, "1").error
    monkeypatch.setenv("SECRET", "a-wrong-secret")
    assert "check its auth" in execute(entry, "1").error
    monkeypatch.setenv("SECRET", SECRET)
    assert execute(entry, "bank.balance().ok").output is True
    assert web.grants == ["client_credentials"]
    assert SECRET.encode() not in stored(home)


@pytest.mark.slow
def test_a_token_is_not_sent_to_another_address_under_the_same_name(bank, web, configure, cli):
    configure(bank={"url": web.url})
    cli("mcp", "login", "bank")
    with Web(bank, Guarded) as other:
        other.issued, other.registers = web.issued, True
        assert "wardian mcp login bank" in execute({"url": other.url}, "1").error


def test_a_write_that_is_lost_after_its_token_was_renewed_is_not_sent_again(bank, web, monkeypatch):
    monkeypatch.setenv("SECRET", SECRET)
    auth = {"method": "client-credentials", "clientId": "ours", "clientSecretEnv": "SECRET", "issuer": web.origin}
    agent = Agent(mcp={"bank": {"url": web.url, "auth": auth}}, auto_approve=True)
    run = agent.execute(pausing("bank.balance(), pause(), bank.pay({amount: 5})"))
    web.issued.clear()
    bank.behave(die="pay")
    assert (agent.signal(run.run_id, "go").status, bank.paid) == ("quarantined", [5])


@pytest.fixture
def waits(monkeypatch):
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(oauth, "sleep", sleep)
    return waited


@pytest.fixture
def wardian(monkeypatch, capsys, waits):
    def run(*args, exits=0):
        monkeypatch.setattr(sys, "argv", ["wardian", *args])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr().err
        assert (ended.value.code or 0) == exits, printed
        return printed

    return run


def test_a_login_by_device_code_waits_as_it_is_told_and_its_token_is_renewed(web, wardian, waits, home):
    assert "mcp login bank" in wardian("--mcp-add-http", "bank", web.url, "ours", "", "read,pay", "device-code")
    web.refusals = ["authorization_pending", "slow_down", "authorization_pending", "down"]
    assert f"{web.origin}/enter and enter the code WDJB-MJHT" in wardian("mcp", "login", "bank")
    assert waits == [5, 5, 10, 10, 20]
    assert web.asked == {"client_id": "ours", "scope": "read pay", "resource": web.url, "basic": None}
    web.issued.clear()
    entry = json.loads((home / "config.json").read_text())["mcpServers"]["bank"]
    assert execute(entry, "bank.balance().ok").output is True
    assert web.grants == [DEVICE, "refresh_token"]


def test_a_device_needs_no_client_of_its_own_where_the_server_registers_them(web, wardian, configure):
    configure(bank={"url": web.url})
    wardian("mcp", "login", "bank", "--flow", "device-code")
    assert (web.registered["grant_types"], web.asked["client_id"]) == ([DEVICE, "refresh_token"], "registered")
    assert execute({"url": web.url}, "bank.balance().ok").output is True


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ({"refusals": ["authorization_pending", "access_denied"]}, "was declined"),
        ({"refusals": ["expired_token"]}, "has expired"),
        ({"refusals": ["invalid_grant"]}, "invalid_grant"),
        ({"code": (200, {"device_code": "x", "user_code": "u", "verification_uri": "v", "expires_in": 0})}, "expired"),
        ({"code": (400, {"error": "unauthorized_client"})}, "unauthorized_client"),
        ({"about": {"device_authorization_endpoint": None}}, "no device-code flow"),
    ],
)
def test_a_login_by_device_code_that_fails_says_why(web, wardian, configure, how, said):
    vars(web).update(how)
    configure(bank={"url": web.url, "auth": {"flow": "device-code", "clientId": "ours"}})
    assert said in wardian("mcp", "login", "bank", exits=1)
    assert web.issued == []


def test_a_clients_secret_goes_to_its_issuer_alone(bank, web, wardian, configure, monkeypatch):
    monkeypatch.setenv("SECRET", SECRET)
    auth = {"flow": "device-code", "clientId": "ours", "clientSecretEnv": "SECRET", "issuer": web.origin}
    configure(bank={"url": web.url, "auth": auth})
    wardian("mcp", "login", "bank")
    assert web.asked["basic"] == "Basic " + base64.b64encode(f"ours:{SECRET}".encode()).decode()
    with Web(bank, Guarded) as other:
        web.about = {"device_authorization_endpoint": f"{other.origin}/device_authorization"}
        assert "no device-code flow" in wardian("mcp", "login", "bank", exits=1)


@pytest.mark.parametrize("flow", ["device-code", pytest.param("browser", marks=pytest.mark.slow)])
def test_a_tenant_is_treated_as_microsoft_wants(web, wardian, configure, monkeypatch, flow):
    monkeypatch.setattr(oauth, "ENTRA", f"{web.origin}/")
    web.about, web.resource = (
        {"issuer": f"{web.origin}/{{tenantid}}/v2.0", "code_challenge_methods_supported": []},
        None,
    )
    auth = {"method": "oauth", "flow": flow, "clientId": "ours", "tenantId": "organizations", "scopes": ["api://a/b"]}
    configure(bank=(entry := {"type": "http", "url": web.url, "auth": auth}))
    wardian("mcp", "login", "bank")
    assert (web.asked["scope"], web.asked.get("resource")) == ("api://a/b offline_access", None)
    web.issued.clear()
    assert (execute(entry, "bank.balance().ok").output, web.grants[1:]) == (True, ["refresh_token"])


@pytest.mark.slow
def test_enabling_a_server_at_a_terminal_logs_in_once(web, configure, loopback):
    web.code = 200, {"device_code": "d", "user_code": "u", "verification_uri": "v", "expires_in": 60, "interval": 1}
    configure(bank={"url": web.url, "auth": {"flow": "device-code", "clientId": "ours"}})
    screen = Terminal()
    try:
        screen.shows(r"\n>$")
        screen.enter("/mcp enable bank", "enter the code u.*bank is connected")
        screen.enter("/mcp approve bank", "bank is connected")
    finally:
        screen.child.close(force=True)
    assert web.grants == [DEVICE]
