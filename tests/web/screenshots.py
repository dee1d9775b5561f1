"""Takes docs/web.png. Given a folder, it puts every view there instead: in light, in dark and on a phone."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from studio import SALES
from visit import Server, Visitor, chromium

PACKS = Path(__file__).resolve().parents[2] / "src/wardian/packs/starter.yaml"
LOOKS = {"light": ("light", 1280, 800), "dark": ("dark", 1280, 800), "phone": ("light", 390, 800)}


@contextmanager
def visiting(browser, *flags, agent="agent", **options):
    with tempfile.TemporaryDirectory() as home:
        os.environ["WARDIAN_HOME"] = home
        os.chdir(home)
        server = Server(*flags, agent=agent)
        try:
            visitor = Visitor(browser, server, **options)
            try:
                yield visitor
            except Exception:
                print(visitor.faults, visitor.page.inner_text("body"), Path("serve.log").read_text(), sep="\n")
                raise
        finally:
            server.kill()


def morning(me):
    for words in "Plan the delivery for the Leith shop", "Refund order 1042", "Email the supplier about ferns":
        me.ask(words, new=True)
        me.page.locator(".request").wait_for()
    me.ask("Total the sales by region", new=True, **{"sales.csv": SALES})
    me.sees("+North,100100")


def readme(browser, target):
    with visiting(browser, "--confirm-writes", viewport={"width": 1240, "height": 1085}) as me:
        morning(me)
        me.go("inbox")
        me.link("Total the sales").click()
        me.sees("Host calls")
        me.page.mouse.move(0, 0)
        me.page.screenshot(path=target)


def every_view(browser, folder):
    def shoot(name, height=None):
        for look, (scheme, width, usual) in LOOKS.items():
            me.page.emulate_media(color_scheme=scheme)
            me.page.set_viewport_size({"width": width, "height": height or usual})
            me.page.wait_for_timeout(400)
            me.page.screenshot(path=folder / f"{name}-{look}.png")
        me.page.set_viewport_size({"width": 1280, "height": 800})

    with visiting(browser, "--confirm-writes") as me:
        for name in "", "inbox", "runs", "files", "runs/gone":
            me.go(name)
            shoot(f"empty-{name.replace('/', '-')}")
        morning(me)
        shoot("approval")
        me.go("inbox")
        shoot("inbox", 1300)
        me.link("Total the sales").click()
        me.button("Approve").click()
        me.sees("Completed")
        shoot("run", 1700)
        me.link("Its conversation").click()
        shoot("chat")
        me.button("Undo").click()
        shoot("undo")
        me.page.get_by_role("dialog").get_by_role("button", name="Undo").click()
        me.ask("Fail")
        me.ask("Tell a story")
        shoot("streaming")
        me.go("runs")
        shoot("runs")
        me.server.kill()
        me.sees("Reconnecting")
        shoot("reconnecting")
    with visiting(browser) as me:
        me.ask("Make the documents")
        me.sees("Timeline")
        me.page.locator("summary").first.click()
        shoot("documents", 1500)
        for name in "sales.xlsx", "review.pptx", "report.pdf", "memo.docx", "page.html", "logo.svg", "broken.pdf":
            me.go("files")
            me.link(name).click()
            me.button("Download").wait_for()
            shoot(name)
        me.go("files")
        shoot("files")
        me.page.set_viewport_size({"width": 390, "height": 800})
        me.button("Menu").click()
        shoot("menu")
    with visiting(browser, agent="desk") as me:
        me.ask('{"message": "Where is my order?"}')
        me.go("inbox")
        me.link("Where is my order").click()
        shoot("pack", 1700)
        me.go("workflow")
        me.page.get_by_text("Transitions and their guards").click()
        shoot("workflow", 1100)
    with visiting(browser, "--user-models", "openai:gpt-5.1", "--packs", str(PACKS)) as me:
        shoot("choices")
        me.ask("Wait for the van")
        me.sees("Send the signal")
        shoot("signal")
        me.button("Send the signal").click()
        me.link("Timeline").click()
        me.button("Fork").click()
        shoot("fork")
    with visiting(browser, "--multi-user", "--open-registration", signed_in=False) as me:
        shoot("sign-in")
        me.button("Use an API key").click()
        me.page.get_by_label("API key").fill("wrong")
        me.button("Sign in").click()
        shoot("wrong-key")


if __name__ == "__main__":
    os.environ["WARDIAN_SANDBOX"] = "process"
    with chromium() as browser:
        if sys.argv[1:]:
            every_view(browser, Path(sys.argv[1]).resolve())
        else:
            readme(browser, Path(__file__).resolve().parents[2] / "docs" / "web.png")
