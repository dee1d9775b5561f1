"""CPU per agent step beside three peers, on a loopback model that calls one small tool at every step.

Peers run under PEERS_PYTHON, or this interpreter. The model's own CPU is not counted.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PEERS = ("openai_agents", "langgraph", "pydantic_ai")
ROUNDS = 3


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    first_request = 0
    answer = "done"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        Model.first_request = Model.first_request or len(body)
        step = len(re.findall(rb'"role": ?"tool"', body))
        function = {"name": "stock", "arguments": json.dumps({"sku": f"A-{step}"})}
        call = {"index": 0, "id": f"call_{step}", "type": "function", "function": function}
        more = step < int(re.search(rb"steps=(\d+);", body)[1])
        said = {"content": None, "tool_calls": [call]} if more else {"content": self.answer}
        message = {"role": "assistant", **said}
        streamed = re.search(rb'"stream": ?true', body)
        choice = {"index": 0, "delta" if streamed else "message": message}
        reply = {
            "id": f"reply_{step}",
            "object": "chat.completion",
            "created": 1,
            "model": "bench",
            "choices": [choice | {"finish_reason": "tool_calls" if more else "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        text = f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n" if streamed else json.dumps(reply)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def measure(name, steps, url):
    python = sys.executable if name == "wardian" else os.environ.get("PEERS_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "bench", "WARDIAN_HOME": home}
        command = [python, Path(__file__).with_name("peers") / "steps.py", name, str(steps)]
        figures = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)
        with closing(sqlite3.connect(Path(home, "wardian.db"))) as store:
            ((size,),) = store.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return figures | {"stored": size}


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"

    def best(name, steps):
        return min((measure(name, steps, url) for _ in range(ROUNDS)), key=lambda figures: figures["ms"])

    ours = {steps: best("wardian", steps) for steps in (50, 200, 500)}
    print(f"first request: {Model.first_request:,} bytes (target 11,000)")
    for steps, figures in ours.items():
        print(f"wardian, {steps} steps: {figures['ms']:.2f} ms a step, {figures['mb']:.0f} MB (target 100)")
    print(f"500 steps against 50: {ours[500]['ms'] / ours[50]['ms']:.2f} times the cost a step (target 1.5)")
    print(f"stored: {(ours[500]['stored'] - ours[50]['stored']) / 450:,.0f} bytes a step (target 2,000)")
    for name in sys.argv[1:] or PEERS:
        peer = best(name, 200)
        ratio = peer["ms"] / ours[200]["ms"]
        print(f"{name}, 200 steps: {peer['ms']:.2f} ms a step, {peer['mb']:.0f} MB; {ratio:.1f} times ours (target 10)")


if __name__ == "__main__":
    main()
