"""The main job, by the `wardian` command beside this interpreter: `installed.py base` or `installed.py documents`."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from contextlib import closing
from pathlib import Path

from loopback import Loopback, js, say

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
COMMAND = Path(sys.executable).with_name("wardian")
TOTAL = """
import { readTable } from "host:fs-read";
import { writeFile } from "host:fs-write";
export default () => writeFile("total.txt", String(readTable("sales.csv").reduce((sum, row) => sum + row.units, 0)));
"""


def wardian(*arguments, exits=0):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == exits, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(exits)


def main(documents):
    Path("out").mkdir()
    Path("out/sales.csv").write_text("region,units\nNorth,40\nSouth,2\n")
    with closing(Loopback()) as model:
        os.environ.update(model.env, WARDIAN_HOME=os.path.abspath("home"), WARDIAN_MODEL="openai:scripted")
        model.script(js(TOTAL), say("It is 42."))
        run = json.loads(wardian("--prompt", "Add up sales.csv.", "--base-dir", "out", "--json"))
        assert Path("out/total.txt").read_text() == "42"
        wardian("runs", "undo", run["run_id"])
        assert not Path("out/total.txt").exists()

    said = wardian("exec", EXAMPLES / "report.js", "--base-dir", "out", exits=0 if documents else 1)
    assert next(Path("out").glob("*.pdf")).read_bytes().startswith(b"%PDF") if documents else "[documents]" in said
    wardian("memory", "add", "Ferns like shade.")
    assert "shade" in wardian("memory", "search", "fern")
    wardian("pack", "check", EXAMPLES / "packs" / "refunds")
    assert "[cluster]" in wardian("worker", "--temporal", "127.0.0.1:1", exits=2)

    with subprocess.Popen([COMMAND, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            root = next(found for line in server.stderr for found in re.findall(r"http://[\d.]+:\d+", line))
            for path in "/", "/api/v1/docs", "/api/v1/ready":
                assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(root + path).read()
        finally:
            server.terminate()
    print(f"Python {sys.version.split()[0]}, {sys.argv[1]}: the main job works.")


if __name__ == "__main__":
    main(sys.argv[1] == "documents")
