import asyncio
import os
import socket
import subprocess
import sys
import time

import psutil
import pytest

from wardian.core.failures import Failure
from wardian.core.places import OWNER
from wardian.sandbox import children as pool
from wardian.sandbox import confine
from wardian.sandbox.children import Children

confined = pytest.mark.skipif(not all(confine.active_layers().values()), reason="this machine lacks a layer")


@pytest.fixture
async def children():
    children = Children(memory_mb=400)
    yield children
    await children.close()


async def run(children, body, *, user="u", **options):
    """Runs the body of a function in a child. A child cannot import this file, so the text is sent."""
    await children.call(user, "builtins:exec", f"import sys\ndef f(host=None):\n {body}\nsys.f = f", {})
    return await children.call(user, "sys:f", **options)


async def test_a_call_gets_the_child_that_was_warmed_for_its_user(children):
    loaded = "return 'colorsys' in sys.modules"
    children.warm("u", ["colorsys", "no_such_module"])
    assert await children.call("u", "builtins:eval", "'colorsys' in __import__('sys').modules", {})
    assert not await run(children, loaded, user="other")


@pytest.mark.parametrize("delay", [0, 0.01])
async def test_closing_ends_a_child_that_is_warming(children, delay):
    before = set(psutil.Process().children())
    children.warm("u", ["colorsys"])
    await asyncio.sleep(delay)
    await children.close()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert set(psutil.Process().children()) <= before


async def gone(pid):
    async with asyncio.timeout(5):
        while True:
            try:
                if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                    return
            except psutil.NoSuchProcess:
                return
            await asyncio.sleep(0.01)


async def test_values_cross_both_ways(children):
    value = {"bytes": bytes(range(256)) * 20_000, "text": "é☃", "list": [1, 2.5, None, True]}
    assert await children.call("u", "copy:copy", value) == value


async def test_a_child_is_reused_by_its_user_alone(children):
    first, other, again = [await children.call(user, "os:getpid") for user in ("a", "b", "a")]
    assert first == again != other


async def test_printing_and_reading_input_disturb_nothing(children):
    assert await run(children, "import os; print('x' * 200_000); os.write(1, b'y'); return sys.stdin.read()") == ""


async def test_a_failure_keeps_its_message_and_category(children):
    with pytest.raises(Failure, match=r"^No such sheet\.$") as caught:
        await run(children, "import wardian; raise wardian.Failure('No such sheet.', 'validation')")
    assert caught.value.category == "validation"


@pytest.mark.parametrize(
    ("body", "message", "category"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero", "unknown"),
        ("return object()", "TypeError", "unknown"),
        ("import os; os._exit(7)", "exit status 7", "unknown"),
        ("while True: pass", "more than 1 s", "timeout"),
        ("return len(b'x' * (1 << 30))", "more than 400 MB", "resource_exhausted"),
        ("import os; os.write(4, b'\\xff' * 4)", "limit is 256 MB", "resource_exhausted"),
        ("import os; os.write(4, b'\\0\\0\\0\\1\\xc1')", "malformed", "invariant_violation"),
    ],
)
async def test_whatever_goes_wrong_is_a_failure_and_the_next_call_works(children, body, message, category):
    with pytest.raises(Failure, match=message) as caught:
        await run(children, body, seconds=1)
    assert caught.value.category == category
    assert await children.call("u", "operator:add", 1, 2) == 3


async def test_an_argument_that_cannot_be_sent_is_a_failure(children):
    with pytest.raises(Failure, match="cannot be passed"):
        await children.call("u", "copy:copy", "\ud800")


async def test_cancelling_kills_the_child(children):
    pid = await children.call("u", "os:getpid")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(children.call("u", "time:sleep", 60), 0.05)
    await gone(pid)
    assert await children.call("u", "os:getpid") != pid


@pytest.mark.parametrize("delay", [0, 0.01, 0.5])
async def test_closing_fails_a_call_in_progress(children, delay):
    call = asyncio.create_task(children.call("u", "time:sleep", 60))
    await asyncio.sleep(delay)
    await children.close()
    with pytest.raises(Failure, match="ended before it answered"):
        await call


async def test_time_in_the_host_does_not_count(children):
    async def host(value):
        await asyncio.sleep(0.3)
        return value * 2

    assert await run(children, "return host(b'a') + host(b'b')", host=host, seconds=0.25) == b"aabb"


async def test_a_stream_of_host_calls_still_meets_the_deadline(children):
    async def host():
        pass

    with pytest.raises(Failure, match=r"more than 0\.2 s"):
        await run(children, "while True: host()", host=host, seconds=0.2)


async def test_the_function_can_catch_a_failure_of_the_host(children):
    async def host():
        raise Failure("Denied.", "authorization")

    body = "try: host()\n except Exception as error: return [str(error), error.category]"
    assert await run(children, body, host=host) == ["Denied.", "authorization"]


async def test_anything_else_from_the_host_abandons_the_call(children):
    class Suspend(BaseException):
        pass

    async def host():
        raise Suspend

    pid = await children.call("u", "os:getpid")
    with pytest.raises(Suspend):
        await run(children, "try: host()\n except BaseException: pass", host=host)
    await gone(pid)


async def test_calls_overlap_up_to_the_bound_and_a_host_may_call_too(monkeypatch):
    monkeypatch.setattr(pool, "MAX_BUSY", 2)
    children = Children()

    async def host():
        return await children.call("b", "operator:add", 1, 2)

    assert len(set(await asyncio.gather(*(children.call(OWNER, "os:getpid") for _ in range(6))))) == 2
    assert len(set(await asyncio.gather(*(children.call("a", "os:getpid") for _ in range(6))))) == 1
    assert await asyncio.gather(*(run(children, "return host()", user=OWNER, host=host) for _ in range(2))) == [3, 3]
    await children.close()


@confined
async def test_a_child_sees_nothing_of_the_users(children, tmp_path, monkeypatch):
    (tmp_path / "secret.txt").write_text("secret")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SECRET", "1")
    for path in (str(tmp_path / "secret.txt"), __file__):
        with pytest.raises(Failure, match=r"FileNotFoundError|PermissionError"):
            await run(children, f"return open({path!r}).read()")
    assert set(await run(children, "import os; return list(os.environ)")) <= {"LC_CTYPE"}


@confined
async def test_a_child_cannot_write_connect_or_start_a_process(children, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        for body in (
            f"open({str(tmp_path / 'new')!r}, 'w')",
            f"import socket; socket.socket().connect({server.getsockname()})",
            "import os; os.fork()",
        ):
            with pytest.raises(Failure, match="PermissionError"):
                await run(children, body)


async def test_a_busy_child_ends_with_its_killed_parent():
    script = """
import asyncio
from wardian.sandbox.children import Children
async def main():
    children = Children()
    print(await children.call("u", "os:getpid"), flush=True)
    await children.call("u", "time:sleep", 30)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        time.sleep(0.1)
        os.kill(parent.pid, 9)
    await gone(pid)
