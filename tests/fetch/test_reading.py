import gzip
import itertools
import json
import subprocess
import sys
import threading
import time
import tracemalloc
import zlib
from pathlib import Path

import msgspec
import pytest
from fetch.web import HANG_UP, redirect, reply

from wardian import Agent
from wardian.plugins.fetch.config import Config


def test_the_three_whole_body_functions(web, run):
    web.routes = {"/j": reply({"é": [1]}), "/t": reply("Łódź"), "/b": reply(bytes(range(256))), "/none": reply("", 204)}
    assert run("""[fetchJSON(A + "/j"), fetchText(A + "/t"), fetchText(A + "/t", {includeMeta: true}),
        [...fetchBinary(A + "/b")], fetchJSON(A + "/none")]""") == [
        {"é": [1]},
        "Łódź",
        {"data": "Łódź", "contentType": "text/plain", "status": 200},
        list(range(256)),
        None,
    ]


def test_json_with_half_an_emoji_is_still_read(web, run):
    web.routes = {"/": reply(["cut \ud83d"])}
    assert run("fetchJSON(A)") == ["cut \ufffd"]


def test_errors_quote_the_server_and_name_the_remedy(web, run):
    web.routes = {"/no": reply({"message": "Bad credentials"}, 401), "/page": reply("<p>", content_type="text/html")}
    refused, not_json, page = run("""[caught(() => fetchJSON(A + "/no")), caught(() => fetchJSON(A + "/page")),
        caught(() => fetchBinary(A + "/page"))]""")
    assert refused == 'fetch failed: HTTP 401 from https://a.test/no. {"message": "Bad credentials"}'
    assert "not JSON. It begins '<p>'" in not_json
    assert "use fetchText" in page


def test_get_describes_the_response(web, run):
    link = '<https://a.test/l?page=2,3>; rel="next", </l?page=9>; title="x"; rel=last'
    limits = {"x_ratelimit_remaining": 0, "x_ratelimit_limit": 60, "retry_after": 7}
    web.routes = {"/l": reply([1], link=link, x_request_id="r1", **limits), "/old": redirect("/l")}
    described = {
        "status": 200,
        "ok": True,
        "contentType": "application/json",
        "totalBytes": 3,
        "contentLength": 3,
        "rateLimit": {"limit": 60, "remaining": 0, "retryAfterSecs": 7},
        "pagination": {"next": "https://a.test/l?page=2,3", "last": "https://a.test/l?page=9"},
    }
    assert run('[get(A + "/l"), head(A + "/l"), get(A + "/x").ok]') == [described, described | {"totalBytes": 0}, False]
    more = {"xRequestId": "r1", "redirectedTo": "https://a.test/l"}
    assert run('get(A + "/old")', returnXRequestId=True) == described | more


def test_pieces_join_up(web, run):
    text = "a😀é\r\n" * 5000
    web.routes = {"/t": reply(text)}
    code = """const url = A + "/t", pieces = []; let size = 0;
      get(url); for (let piece = {}; !piece.done; pieces.push(piece.data)) piece = read(url);
      get(url); for (let bytes; (bytes = readBinary(url)).length; ) size += bytes.length;
      return [pieces, size, read(A + "/other")]"""
    pieces, size, missing = run(code, readSizeKb=8)
    assert (len(pieces), "".join(pieces), size) == (4, text, len(text.encode()))
    assert "no response to read" in missing["error"]


def test_a_response_is_still_readable_after_a_resume(web, script):
    web.routes = {"/t": [reply("x" * 8192 + "first"), reply("second")]}
    agent = Agent(auto_approve=True)
    code = script('get(A + "/t"); read(A + "/t"); waitForSignal("go"); return read(A + "/t")', readSizeKb=8)
    assert agent.signal(agent.execute(code).run_id, "go").output == {"data": "first", "done": True}
    assert len(web.seen) == 1


def test_an_unread_response_expires(web, run, monkeypatch):
    web.routes = {"/t": reply("x")}
    monkeypatch.setattr("wardian.plugins.fetch.exchange.now_ms", lambda: int(time.time() - 31) * 1000)
    assert "older than" in run('get(A + "/t"); return read(A + "/t").error', responseCacheTtlSeconds=30)


@pytest.mark.parametrize(
    ("text", "encoding", "content_type"),
    [
        ("“Café”", "cp1252", "text/html; charset=ISO-8859-1"),
        ("ご確認ください", "shift_jis", 'text/plain; charset="Shift_JIS"'),
        ('<meta charset="windows-1251">Москва', "cp1251", "text/html"),
        ("a,b", "utf-8-sig", "text/csv"),
        ("naïve,b", "utf-16", "text/csv"),
    ],
)
def test_text_is_decoded(web, run, text, encoding, content_type):
    web.routes = {"/t": reply(text.encode(encoding), content_type=content_type)}
    assert run('fetchText(A + "/t")') == text


@pytest.mark.parametrize("content_type", ["text/csv", "text/csv; charset=utf-8", "text/csv; charset=none"])
def test_a_legacy_file_shows_its_readings_and_takes_an_encoding(web, run, content_type):
    web.routes = {"/t": reply('"Москва"'.encode("cp1251"), content_type=content_type)}
    *errors, texts = run("""const url = A + "/t", named = { encoding: "cp1251" }; get(url);
        return [caught(() => fetchText(url)), caught(() => fetchJSON(url)), read(url).error,
          [fetchText(url, named), JSON.stringify(fetchJSON(url, named)), read(url, named).data]]""")
    for name, error in zip(["fetchText", "fetchJSON", "read"], errors, strict=True):
        assert 'cp1251 gives "Москва"' in error
        assert f"{name}(url, {{encoding: " in error
    assert texts == ['"Москва"'] * 3


def test_a_stray_byte_does_not_refuse_utf8(web, run):
    cut = reply("Łódź é".encode()[:-1], content_type="text/plain; charset=utf-8")
    web.routes = {"/cut": cut, "/page": reply(b"a\xa0", content_type="text/html; charset=utf-8"), "/t": reply(b"a\xa0")}
    texts = run('[fetchText(A + "/cut"), fetchText(A + "/page"), fetchText(A + "/t", { encoding: "UTF-8" })]')
    assert texts == ["Łódź \ufffd", "a\ufffd", "a\ufffd"]


def test_a_signed_url_goes_out_as_written(web, run):
    web.routes = {"/r": redirect("/x%2Fy?sig=a%2Fb%3D&q=a+b")}
    run('[get(A + "/r"), get("HTTPS://A.test/ü z?a=%7e#part")]')
    assert [seen.path for seen in web.seen[1:]] == ["/x%2Fy?sig=a%2Fb%3D&q=a+b", "/%C3%BC%20z?a=%7e"]


def test_a_batch_runs_in_parallel_and_keeps_its_order(web, run):
    together = threading.Barrier(20, timeout=20)
    web.routes = {"/n": lambda seen: (together.wait(), reply(seen.path[3:] + "\n"))[1]}
    code = """const urls = [...Array(20).keys()].map((n) => A + "/n?" + n);
      return fetchBinaryBatch([...urls, A + "/x", "https://denied.test"]).map((item) =>
        item.error ?? [item.url, new TextDecoder().decode(item.data)])"""
    *found, missing, denied = run(code)
    assert found == [[f"https://a.test/n?{n}", f"{n}\n"] for n in range(20)]
    assert ("HTTP 404" in missing, denied.startswith("fetch blocked"), len(web.seen)) == (True, True, 21)


def test_a_batch_tries_a_passing_failure_again(web, run):
    web.routes = {"/a": [reply("", 503), reply("ok")], "/b": reply("", 500)}
    code = 'fetchBinaryBatch([A + "/a", A + "/b"], {maxRetries: 2, baseDelayMs: 1}).map((item) => !item.error)'
    assert (run(code), len(web.seen)) == ([True, False], 5)


def test_no_more_than_the_set_number_run_at_once(web, run):
    running, peaks = [], []

    def slowly(seen):
        running.append(seen)
        time.sleep(0.02)
        peaks.append(len(running))
        running.pop()
        return reply()

    web.routes = {"/": slowly}
    run("all(Array(8).fill([get, A]))", maxParallelFetches=2)
    assert max(peaks) <= 2


def _drip():
    while True:
        time.sleep(0.05)
        yield b"x"


def _bomb():
    packer = zlib.compressobj(wbits=31)
    first, then = (packer.compress(bytes(1 << 23)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + then * 100


def test_slow_endless_and_compressed_responses_stop_at_the_limit(web, run):
    web.routes = {
        "/slow": lambda _: reply(_drip()),
        "/silent": lambda _: (time.sleep(3), reply())[1],
        "/endless": lambda _: reply(itertools.repeat(bytes(65_536))),
        "/bomb": reply(_bomb(), content_encoding="gzip"),
        "/announced": reply(iter([]), content_length=1 << 40),
    }
    code = f"all({[*web.routes]}.map((path) => [get, A + path])).map((each) => each.error)"
    tracemalloc.start()
    errors = run(code, connectTimeoutMs=1000, readTimeoutMs=1000, maxResponseSizeKb=1024)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all("TimeoutMs" in error for error in errors[:2])
    assert all("Raise maxResponseSizeKb" in error for error in errors[2:])
    assert peak < 64 << 20


def test_a_damaged_response_is_an_error_and_never_a_short_body(web, run):
    web.routes = {
        "/short": reply(iter([b"half"]), content_length=8),
        "/gzip": reply(b"not gzip", content_encoding="gzip"),
        "/nothing": HANG_UP,
    }
    errors = run(f"{[*web.routes]}.map((path) => get(A + path).error)")
    assert errors == ["fetch failed: a.test: the response was cut short or malformed."] * 3


def test_a_compressed_body_is_inflated(web, run):
    web.routes = {"/": reply(gzip.compress(b"[1]"), content_encoding="gzip")}
    assert run("fetchJSON(A)") == [1]


@pytest.mark.parametrize(
    ("setting", "value", "code"),
    [
        ("maxRequestsPerMinute", 2, "[get(A), get(A), fetchText(A)]"),
        ("maxRequestsPerHour", 2, "[get(A), get(A), fetchText(A)]"),
        ("maxDomainsPerSession", 1, "[get(A), get(A), fetchText(B)]"),
        ("maxDataReceivedKb", 1, "[get(A), fetchText(A)]"),
        ("maxJsonResponseBytes", 10, "fetchJSON(A)"),
        ("maxTextResponseBytes", 10, "fetchText(A)"),
        ("maxRedirects", 1, 'fetchText(A + "/twice")'),
        ("allowedContentTypes", ["image/"], "fetchText(A)"),
    ],
)
def test_each_limit_holds_and_is_named(web, run, setting, value, code):
    page = reply(["x" * 600], content_type="application/ld+json")
    web.routes = {"/": page, "/twice": redirect("/once"), "/once": redirect("/")}
    assert "fetch blocked" not in str(run(code, allowedContentTypes=["text-only"]))
    assert setting in run(f"caught(() => {code})", **{setting: value})


def test_429_is_retried_only_if_asked_and_within_bounds(web, run):
    busy = reply("", 429, retry_after=0)
    dated = reply("", 429, retry_after="Wed, 21 Oct 2015 07:28:00 GMT")
    web.routes = {"/": [busy, busy, dated, reply()], "/ever": busy, "/long": reply("", 429, retry_after=31)}
    assert run("get(A).status") == 429
    code = '["/", "/ever", "/long"].map((path) => get(A + path).status)'
    assert run(code, autoRetryOn429=True, autoRetryMaxAttempts=2) == [200, 429, 429]
    assert [seen.path for seen in web.seen] == ["/"] * 4 + ["/ever"] * 3 + ["/long"]


def _tagged(seen):
    return reply(status=304, etag='"1"') if seen.headers["if-none-match"] == '"1"' else reply("body", etag='"1"')


def test_an_unchanged_response_comes_from_the_cache_once_the_policy_allows(web, run, site):
    web.routes = {"/": _tagged}
    code = "[get(A).cached ?? false, read(A).data]"
    assert [run(code), run(code)] == [[False, "body"], [True, "body"]]
    assert "not in allowedDomains" in run("get(A).error", allowedDomains=["b.test"])
    assert run(code, diskCacheMaxMb=0) == run(code, conditionalCacheMaxEntries=0) == [False, "body"]

    (file,) = (site.folder / "home/fetch-cache").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert run(code) == [False, "body"]
    run("[1, 2, 3].map((n) => get(A + '/?' + n))", conditionalCacheMaxEntries=2)
    assert len(list(file.parent.iterdir())) == 2


def test_the_http_library_is_not_imported_until_a_request_is_made():
    code = "import sys, wardian.tools.catalog, wardian.plugins.http_tools; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_documented_defaults_are_the_real_ones():
    page = (Path(__file__).parents[2] / "docs/fetch.md").read_text()
    for setting in msgspec.structs.fields(Config)[1:]:
        assert f"| `{setting.encode_name}` | `{json.dumps(setting.default)}` |" in page


@pytest.mark.parametrize(("year", "second"), [(2020, "first"), (9999, "second")])
def test_a_date_validates_a_copy_only_once_its_second_is_over(web, run, year, second):
    bodies, stamp = iter(["first", "second"]), f"Wed, 01 Jan {year} 00:00:00 GMT"
    web.routes = {
        "/": lambda seen: (
            reply(status=304) if seen.headers["if-modified-since"] else reply(next(bodies), last_modified=stamp)
        )
    }
    assert run("[fetchText(A), fetchText(A)]") == ["first", second]
