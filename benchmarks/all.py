"""Every figure of docs/performance.md: `all.py [NAME]...` runs those scripts in turn, or else all but the long ones.

That takes about 25 minutes, and leaves out `kills`, `soak` and `tiny_model`.

    uv run --all-extras --group bench python benchmarks/all.py

To keep the peers in an environment of their own, make it from the same Python, since builds differ in speed:

    uv venv --python .venv/bin/python .venv-peers
    uv pip install --python .venv-peers --group bench
    PEERS_PYTHON=.venv-peers/bin/python uv run --all-extras --with quickjs-ng python benchmarks/all.py

`all.py --list` says what each script needs. The exit code is 1 if any script exits with another code than 0: some do
so for a missed target, and the rest only print it.
"""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
# What each needs besides the checkout, and its arguments.
SCRIPTS = {
    "start": ("the peers",),
    "steps": ("the peers",),
    "resume": ("",),
    "endless": ("",),
    "handlers": ("quickjs-ng",),
    "utilities": ("",),
    "bash": ("GNU bash",),
    "tables": ("",),
    "workbooks": ("the extra `documents`",),
    "decks": ("the extra `documents`",),
    "reports": ("the extra `documents`",),
    "fetch": ("",),
    "mcp_calls": ("",),
    "terminal": ("",),
    "memory": ("the peers, and numpy",),
    "recall": ("",),
    "artifacts": ("",),
    "caches": ("REDIS_URL, if Redis is to be measured too",),
    "packs": ("",),
    "store": ("",),
    "usage": ("",),
    "server": ("",),
    "interfaces": ("the extra `documents`, and Linux",),
    "cluster": ("the extra `cluster`, and .ci/services",),
}
LONG = {
    "kills": ("the peers", "--kills", "10"),
    "soak": ("",),
    "tiny_model": ("the extra `local`, and its model's download",),
}
PEERS = "openai-agents", "langgraph", "langgraph-checkpoint-sqlite", "pydantic-ai-slim", "dbos"
LIBRARIES = "wardian", "deno", "quickjs-ng", "xlsxwriter", "python-pptx", "typst", "aiohttp", "mcp", "temporalio"
VERSIONS = """import importlib.metadata as m, platform, sys
found = [f"{name} {next((each.version for each in m.distributions(name=name)), 'MISSING')}" for name in sys.argv[1:]]
print(f"Python {platform.python_version()}:", ", ".join(found))"""


def main(names):
    known = SCRIPTS | LONG
    if unknown := set(names) - set(known):
        print(__doc__, *(f"{name:12}{needs}" for name, (needs, *_) in known.items()), sep="\n")
        return 0 if unknown <= {"--list", "--help", "-h"} else f"\nThere is no script {', '.join(sorted(unknown))}."
    # Some scripts change folder. A virtual environment's Python is a link, which must not be followed.
    os.environ["PEERS_PYTHON"] = peers = os.path.abspath(os.environ.get("PEERS_PYTHON", sys.executable))
    print(f"{platform.platform()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)
    for python, packages in (sys.executable, LIBRARIES), (peers, PEERS):
        subprocess.run([python, "-c", VERSIONS, *packages], check=True)
    outcomes = {}
    for name in names or SCRIPTS:
        needs, *arguments = known[name]
        print(f"\n## {name}.py", *arguments, f"(needs {needs})" if needs else "", flush=True)
        began = time.monotonic()
        code = subprocess.run([sys.executable, HERE / f"{name}.py", *arguments]).returncode
        outcomes[name] = time.monotonic() - began, code
    print()
    for name, (seconds, code) in outcomes.items():
        print(f"{name:12}{seconds:5.0f} s", f"exit code {code}" if code else "")
    return int(any(code for _, code in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
