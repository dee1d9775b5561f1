"""Whole processes from a cold start: a ten-step run beside the OpenAI Agents SDK, and `--help` beside `import asyncio`.

Each run has a new home, so Wardian also makes its store. The peer runs under PEERS_PYTHON, or this interpreter.
"""

import compileall
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path
from statistics import median

from steps import Model

import wardian

ROUNDS, RUN_TARGET, HELP_TARGET = 7, 2.5, 2.5
WARDIAN = Path(sys.executable).with_name("wardian")
TOOL = '''
def stock(sku: str) -> int:
    """Units in the warehouse."""
    return len(sku)
'''
OURS = f"""from wardian import Agent, tool
{TOOL}
agent = Agent("openai:bench", tools=[tool(effect="read")(stock)])
if __name__ == "__main__":
    print(agent.run("steps=10;").output)
"""
THEIRS = f"""from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
{TOOL}
set_tracing_disabled(True)
agent = Agent("bench", model=OpenAIChatCompletionsModel("bench", AsyncOpenAI()), tools=[function_tool(stock)])
print(Runner.run_sync(agent, "steps=10;", max_turns=20).final_output)
"""
COMMANDS = {
    "OpenAI Agents SDK": ([os.environ.get("PEERS_PYTHON", sys.executable), "theirs.py"], "done"),
    "Python": ([sys.executable, "ours.py"], "done"),
    "command line": ([WARDIAN, "--app", "ours.py", "--prompt", "steps=10;"], "done"),
    "import asyncio": ([sys.executable, "-c", "import asyncio"], ""),
    "--help": ([WARDIAN, "--help"], "Usage:"),
}


def children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def once(command, expected, url):
    """Milliseconds of wall time, and of CPU with that of its children."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ours.py").write_text(OURS)
        Path(folder, "theirs.py").write_text(THEIRS)
        env = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "bench", "WARDIAN_HOME": f"{folder}/home"}
        began, before = time.perf_counter(), children()
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        spent = time.perf_counter() - began, children() - before
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(expected), done.stdout
    return [seconds * 1000 for seconds in spent]


def main():
    compileall.compile_dir(wardian.__path__[0], quiet=1)  # As an installer does.
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    rounds = [{name: once(*work, url) for name, work in COMMANDS.items()} for _ in range(ROUNDS)]
    wall, cpu = ({name: median(each[name][clock] for each in rounds) for name in COMMANDS} for clock in (0, 1))
    for name in COMMANDS:
        print(f"{name}: {wall[name]:.0f} ms, {cpu[name]:.0f} ms of CPU")

    def ratio(slow, fast, target):
        by_wall, by_cpu = wall[slow] / wall[fast], cpu[slow] / cpu[fast]
        print(f"{slow} over {fast}: {by_wall:.2f}; by CPU {by_cpu:.2f} (target {target})")
        return by_wall

    slowest = min(ratio("OpenAI Agents SDK", ours, RUN_TARGET) for ours in ("Python", "command line"))
    return int((ratio("--help", "import asyncio", HELP_TARGET) > HELP_TARGET) | (slowest < RUN_TARGET))


if __name__ == "__main__":
    sys.exit(main())
