"""A real `wardian serve`, and a person at its page."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

KEY = "a-key-for-the-tests-of-the-web-page"
expect.set_options(timeout=15_000)


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "Chromium is missing. Run .ci/browser."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


class Server:
    def __init__(self, *flags, agent="agent"):
        self.flags, self.port = ["--app", f"studio:{agent}", *flags], "0"
        self.start()

    def start(self):
        command = [Path(sys.executable).with_name("wardian"), "serve", "--port", self.port, *self.flags]
        env = os.environ | {"WARDIAN_API_KEY": KEY, "PYTHONPATH": str(Path(__file__).parent)}
        log = Path(os.environ["WARDIAN_HOME"], "serve.log")
        with log.open("w") as file:
            self.process = subprocess.Popen(command, env=env, stderr=file)
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)\D", log.read_text())):
            try:
                self.process.wait(0.05)
            except subprocess.TimeoutExpired:
                continue
            raise AssertionError(log.read_text())
        self.port, self.url = found[1], f"http://127.0.0.1:{found[1]}/"

    def kill(self):
        self.process.kill()
        self.process.wait()


class Visitor:
    """`faults` has what the console has complained of, and any request that left the server's origin."""

    def __init__(self, browser, server, signed_in=True, **context):
        self.server, self.faults = server, []
        self.page = page = browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | context).new_page()
        self.main = page.get_by_role("main")
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", lambda line: line.type in ("error", "warning") and self.faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith(server.url) or self.faults.append(asked.url))
        page.goto(server.url + f"#key={KEY}" * signed_in)
        page.get_by_role("heading", level=1).wait_for()

    def go(self, path):
        self.page.goto(f"{self.server.url}#/{path}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.main.get_by_role("link", name=name)

    def sees(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def ask(self, text, new=False, **files):
        if new:
            self.go("")
            self.sees("What shall we work on?")
        for name, content in files.items():
            with self.page.expect_file_chooser() as choice:
                self.button("Attach files").click()
            choice.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content.encode()})
        turns = self.page.get_by_role("article").count()
        self.page.get_by_label("Message").fill(text)
        self.button("Send").click()
        expect(self.page.get_by_role("article")).not_to_have_count(turns)
