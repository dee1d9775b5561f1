import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from wardian import StoreError
from wardian.store import sqlite
from wardian.store.store import Store

APPENDS = """
import { appendFile } from "host:fs-write";
import { readFile } from "host:fs-read";
export default () => {
  for (let n = 0; n < 60; n++) appendFile("lines.txt", `${n} ${readFile("seed.txt").content.length}\\n`);
};
"""
LINES = "".join(f"{n} 4000\n" for n in range(60))


def change(path, script):
    with closing(apsw.Connection(str(path))) as connection:
        connection.execute(script).fetchall()


def killed_while_writing(path, script):
    """Leaves the change in the write-ahead log."""
    live = path.with_name("live.db")
    if path.exists():
        path.rename(live)
    with closing(apsw.Connection(str(live))) as connection:
        connection.execute(f"PRAGMA journal_mode = WAL; {script}").fetchall()
        for suffix in "", "-wal":
            shutil.copy(f"{live}{suffix}", f"{path}{suffix}")


def contents(path):
    return {file.name: file.read_bytes() for file in (path, Path(f"{path}-wal")) if file.exists()}


BAD = {
    "text": (lambda path: path.write_text("Dear diary, " * 100), "is damaged or is not a store"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:6000]), "is damaged or is not a store"),
    "newer": (lambda path: change(path, "PRAGMA user_version = 99"), "has format 99.*Upgrade"),
    "newer, killed": (lambda path: killed_while_writing(path, "PRAGMA user_version = 99"), "has format 99"),
    "foreign": (lambda path: (path.unlink(), change(path, "CREATE TABLE t (x)")), "some other program's"),
    "foreign, killed": (
        lambda path: (path.unlink(), killed_while_writing(path, "CREATE TABLE t (x)")),
        "some other program's",
    ),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_store_is_named_and_left_as_it_is(path, kind):
    Store(path).close()
    spoil, message = BAD[kind]
    spoil(path)
    before = contents(path)
    with pytest.raises(StoreError, match=f"{path} .*{message}"):
        Store(path)
    assert contents(path) == before


def test_the_command_says_so_in_one_line_when_pages_are_damaged(path, cli):
    Store(path).close()
    data = path.read_bytes()
    path.write_bytes(data[:8192].ljust(len(data), b"\xa5"))
    before = contents(path)
    Path("one.js").write_text("export default () => 1")
    for command in ("exec", "one.js"), ("store", "verify"):
        (line,) = cli(*command, exits=1).stderr.splitlines()
        assert f"{path} is damaged" in line
    assert contents(path) == before


@pytest.mark.parametrize("lock", ["BEGIN IMMEDIATE", "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE"])
async def test_a_locked_store_is_named_and_works_again_once_it_is_free(path, elsewhere, cli, monkeypatch, lock):
    async def use():
        with closing(Store(path)) as store:
            return await store.leases.acquire("s", "me")

    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    Store(path).close()
    holder = elsewhere(f"import sqlite3\n(c := sqlite3.connect('{path}')).executescript('{lock}')\ninput('held\\n')")
    before = contents(path)
    with pytest.raises(StoreError, match=f"{path} is locked by another program"):
        await use()
    assert contents(path) == before
    cli.kill(holder)
    assert await use() == 1


def test_a_folder_in_the_way_of_the_store_is_named(path):
    path.mkdir()
    with pytest.raises(StoreError, match=f"{path} cannot be opened"):
        Store(path)


def test_a_store_that_cannot_grow_stops_the_run_with_one_line_and_loses_nothing(base, cli):
    (base / "seed.txt").write_text("x" * 4000)
    Path("appends.js").write_text(APPENDS)
    limited = "import resource as r, wardian.cli.main as m; r.setrlimit(r.RLIMIT_FSIZE, (900_000,) * 2); m.main()"
    stopped = cli("-c", limited, "exec", "appends.js", "--base-dir", base, program=sys.executable, exits=1)
    (line,) = [line for line in stopped.stderr.splitlines() if not line.startswith("Started")]
    assert "free space. Then carry on with `wardian --resume`." in line
    assert 0 < len((base / "lines.txt").read_text()) < len(LINES)
    assert cli.json("--resume")["status"] == "completed"
    assert (base / "lines.txt").read_text() == LINES


@pytest.fixture
def on_a_small_disk(cli, tmp_path):
    """Runs a script in a mount namespace of its own, where `small` is a file system of 1 MB."""
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mkdir -p small && mount -t tmpfs -o size=1m none small"
    if not shutil.which("unshare") or subprocess.run([*private, mount], capture_output=True).returncode:
        pytest.skip("mount namespaces are not allowed here")
    return lambda script: cli(
        *private[1:], f"PATH={Path(sys.executable).parent}:$PATH; {mount} && {script}", program="unshare"
    )


@pytest.mark.slow
def test_a_full_disk_under_the_store_stops_the_run_until_there_is_room(on_a_small_disk, base):
    (base / "seed.txt").write_text("x" * 4000)
    Path("appends.js").write_text(APPENDS)
    done = on_a_small_disk(
        f"export WARDIAN_STORE=small/store.db; wardian exec appends.js --base-dir {base} 2>stopped;"
        f"cp {base}/lines.txt before; mount -o remount,size=20m small && wardian --resume && wardian store verify"
    )
    (line,) = [line for line in Path("stopped").read_text().splitlines() if not line.startswith("Started")]
    assert "the disk is full. Free some space. Then carry on with `wardian --resume`." in line
    assert 0 < len(Path("before").read_text()) < len(LINES)
    assert (base / "lines.txt").read_text() == LINES
    assert "is sound" in done.stdout


def test_a_write_to_a_full_disk_fails_and_leaves_the_files_as_they_were(on_a_small_disk):
    Path("large.js").write_text("""
        import { appendFile, writeFile } from "host:fs-write";
        const large = "x".repeat(2e6);
        export default () => [writeFile("a", large), appendFile("a", large), appendFile("b", large)];
    """)
    done = on_a_small_disk("echo kept > small/a; wardian exec large.js --base-dir small; ls -A small; cat small/a")
    assert done.stdout.count("The disk is full") == 3
    assert done.stdout.endswith("]\na\nkept\n")
