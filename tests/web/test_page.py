"""The page in Chromium, against `wardian serve`. Any console error, CSP report or foreign request fails a test."""

import copy
import json
import re
from pathlib import Path

import pytest
from loopback import say
from playwright.sync_api import expect
from web.studio import HOSTILE, PACK, SALES
from web.visit import KEY, Server, Visitor, chromium

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, home):
    """`visit(*flags)` starts a server, and `visit(server=…)` is another person at one."""
    servers, visitors = [], []

    def arrive(*flags, agent="agent", server=None, **options):
        if not server:
            servers.append(server := Server(*flags, agent=agent))
        visitors.append(Visitor(browser, server, **options))
        return visitors[-1]

    yield arrive
    for visitor in visitors:
        visitor.page.context.close()
    for server in servers:
        server.kill()
    assert [fault for visitor in visitors for fault in visitor.faults] == []
    assert "Traceback" not in (home / "serve.log").read_text()


def forgive(visitor, *words):
    """Chromium logs every request that fails, even one that is meant to."""
    visitor.faults[:] = [fault for fault in visitor.faults if not any(word in fault for word in words)]


def download(me, name):
    with me.page.expect_download() as saving:
        me.button(name).click()
    return saving.value.suggested_filename, Path(saving.value.path()).read_text()


def test_upload_ask_approve_download_and_read_the_timeline(visit):
    me = visit("--confirm-writes")
    me.ask("Total the sales", **{"sales.csv": SALES})
    expect(me.page.locator(".asked")).to_have_text("Total the sales")
    expect(me.page.locator(".chip")).to_have_text("sales.csv")
    me.sees("Write totals.csv?")
    expect(me.page).to_have_title("(1) Total the sales · Wardian")
    me.button("Approve").click()
    expect(me.page.get_by_role("row", name="North")).to_contain_text("100,100")
    assert download(me, "Download totals.csv") == (
        "totals.csv",
        "Region,Revenue\nNorth,100100\nSouth,58500\nWest,39750",
    )

    me.link("Timeline").click()
    steps = ["Started", "Model", "JavaScript", "Approval", "Model", "Completed"]
    expect(me.page.locator(".timeline h3")).to_have_text(steps)
    expect(me.page.locator(".source")).to_contain_text('readTable("sales.csv")')
    expect(me.page.locator(".effects summary")).to_contain_text(["readTable", "writeFile totals.csv"])
    expect(me.page.locator(".phases span")).to_contain_text(["Reasoning", "Acting", "HumanReview", "Completed"])
    me.link("totals.csv").click()
    expect(me.page.get_by_role("row", name="West")).to_contain_text("39750")


def test_a_change_shows_its_diff_and_can_be_undone_and_redone(visit, base):
    (prices := base / "prices.txt").write_text(before := "Fern 12\nMoss 4\nOrchid 30\n")
    me = visit("--confirm-writes", "--base-dir", base)
    me.ask("Raise the price")
    expect(me.page.locator(".diff del, .diff ins")).to_have_text(["-Moss 4", "+Moss 5"])
    assert prices.read_text() == before
    me.button("Approve").click()
    me.button("Undo").click()
    me.button("Cancel").click()
    assert "Moss 5" in prices.read_text()

    me.button("Undo").click()
    me.page.get_by_role("dialog").get_by_role("button", name="Undo").click()
    me.sees("Put back as it was")
    assert prices.read_text() == before
    me.button("Redo").click()
    me.page.get_by_role("dialog").get_by_role("button", name="Redo").click()
    expect(me.page.get_by_text("Put back as it was")).to_have_count(2)
    assert "Moss 5" in prices.read_text()


def test_a_reply_streams_survives_a_reload_and_can_be_stopped(visit):
    me = visit()
    me.ask("Tell a story")
    expect(me.page.locator(".prose strong")).to_have_text("time")
    me.button("Stop").click()
    me.sees("Stopped.")

    me.ask("Tell a story")
    me.sees("Once upon a time")
    me.page.reload()
    me.sees("Once upon a time")
    me.page.get_by_label("Message").fill("half a thought")
    me.link("Working").click()
    me.button("Pause").wait_for()
    Path("go on").touch()
    expect(me.page.locator(".status")).to_have_text("completed")
    expect(me.page.locator(".prose")).to_have_text(["Once upon a time, the end."])
    me.link("Its conversation").click()
    expect(me.page.get_by_label("Message")).to_have_value("half a thought")


def test_the_inbox_settles_each_kind_of_wait_as_it_arrives(visit):
    me = visit()
    other = visit(server=me.server)
    me.go("inbox")
    me.sees("Nothing needs you")
    card = me.page.locator(".request")
    for words, kind, typed, choice, heard in [
        ("Refund order", "Approval", "Too much", "Deny", "Too much: refund denied"),
        ("Plan the delivery", "Question", "", "Friday", '"answer":"Friday"'),
        ("Plan the delivery", "Question", "Never", "Answer", '"answer":"Never"'),
        ("Email the supplier", "Quarantine", "", "It took effect", "I was told"),
        ("Book the courier", "Review", "", "Give up", "gave up"),
    ]:
        other.ask(words, new=True)
        expect(card).to_have_accessible_name(kind)
        card.get_by_role("textbox").fill(typed)
        me.button(choice).click()
        expect(other.page.locator(".prose")).to_contain_text(heard)
        me.sees("Nothing needs you")


def test_a_double_click_approves_one_request_and_typing_outlasts_new_ones(visit):
    me = visit()
    other = visit(server=me.server)
    me.go("inbox")
    other.ask("Refund order A")
    me.page.get_by_label("Reason").fill("Let me think")
    other.ask("Refund order B", new=True)
    expect(me.page.locator(".request")).to_have_count(2)
    expect(me.page.get_by_label("Reason").last).to_have_value("Let me think")
    expect(me.page.get_by_label("Reason").last).to_be_focused()

    # The second click is made at the very moment that the other card takes the first one's place.
    first = me.button("Approve").first
    first.evaluate("""(button) => {
        const { x, y } = button.getBoundingClientRect();
        const look = () => (window.hit ??= document.elementFromPoint(x + 9, y + 9).tagName);
        new MutationObserver(look).observe(button.closest(".slot"), { childList: true });
    }""")
    first.click()
    expect(me.page.locator(".request")).to_have_count(1)
    assert me.page.evaluate("window.hit") not in (None, "BUTTON")


def test_hostile_text_stays_text(visit):
    me = visit()
    me.ask(f"{HOSTILE} Repeat after me", **{"<img src=x>.txt": "x"})
    expect(me.page.locator(".facts dd")).to_have_text([f"{HOSTILE}⟨U+202E⟩", "1", str(2**63 - 1)])
    me.button("Approve").click()
    expect(me.page.locator(".prose")).to_contain_text(HOSTILE)
    links = me.page.locator(".prose a").evaluate_all("(links) => links.map((link) => [link.href, link.rel])")
    assert links == [[href, "noopener noreferrer"] for href in ("http://localhost/pixel.png", "https://example.com/")]
    for view in lambda: None, me.link("Timeline").click, lambda: me.go("runs"):
        view()
        expect(me.main).to_contain_text(HOSTILE)
        assert me.page.locator("body script, body img:not(.brand img)").count() == 0
    assert me.page.evaluate("window.ran") is None
    assert me.faults == []

    with pytest.raises(Exception, match="TrustedHTML"):
        me.page.evaluate("document.body.innerHTML = '<b>'")
    forgive(me, "TrustedHTML")


def test_files_are_previewed_and_never_run(visit):
    me = visit()
    me.ask("Make the documents")
    me.link("Timeline").wait_for(timeout=90_000)

    def show(name):
        me.go("files")
        me.link(name).click()
        me.button("Download").wait_for()

    for name, text in ("review.pptx", "Hold prices"), ("memo.docx", "sold half"), ("broken.pdf", "It is damaged"):
        show(name)
        me.sees(text)
    for name in "report.pdf", "logo.svg":
        show(name)
        assert me.main.locator("img").evaluate("(img) => img.decode().then(() => img.width)") > 100
    show("sales.xlsx")
    me.sees("100100")
    me.button("Notes").click()
    me.sees(HOSTILE)
    show("page.html")
    me.sees(HOSTILE)
    assert download(me, "Download") == ("page.html", HOSTILE)
    assert me.page.evaluate("window.ran") is None


def test_a_keyboard_is_enough(visit):
    me = visit("--confirm-writes")
    keys = me.page.keyboard

    def press(name, key="Shift+Tab"):
        target = me.page.get_by_role("button", name=name, exact=True).or_(me.page.get_by_role("link", name=name)).last
        target.wait_for()
        for _ in range(25):
            keys.press(key)
            if target.evaluate("(element) => element.matches(':focus-visible')"):
                return keys.press("Enter")
        pytest.fail(f"{name} cannot be reached")

    keys.type("Set the prices")
    keys.press("Shift+Enter")
    keys.type("for spring")
    keys.press("Enter")
    press("Approve")
    assert me.page.locator(".asked").inner_text() == "Set the prices\nfor spring"
    press("Undo", "Tab")
    me.button("Cancel").wait_for()
    press("Undo", "Tab")
    me.sees("Put back as it was")
    press("Runs")
    press("Set the prices", "Tab")
    me.sees("Host calls")


def test_a_phone_has_a_menu_and_nothing_overflows(visit):
    me = visit(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    me.ask("Total the sales " + "x" * 300, **{f"{'y' * 100}.csv": "", "sales.csv": SALES})
    overflow = "[document.documentElement, document.querySelector('main')].map((e) => e.scrollWidth)"
    for step, then in (me.link("Timeline").wait_for, "West"), (me.link("Timeline").tap, "Host calls"):
        step()
        me.sees(then)
        assert me.page.evaluate(overflow) == [360, 360]
    for name in "Runs", "Files":
        me.button("Menu").tap()
        me.page.get_by_role("navigation", name="Main").get_by_role("link", name=name).tap()
        expect(me.page.get_by_role("heading", level=1)).to_have_text(name)
        expect(me.page.get_by_role("navigation", name="Main")).to_be_hidden()
        assert me.page.evaluate(overflow) == [360, 360]


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    me = visit(color_scheme="dark")
    expect(me.page.locator("body")).to_have_css("background-color", "rgb(20, 23, 22)")
    me.button("Switch between light and dark").click()
    me.page.reload()
    expect(me.page.locator("body")).to_have_css("background-color", "rgb(252, 252, 250)")


def test_it_carries_on_after_the_server_is_killed(visit):
    me = visit()
    me.ask("Tell a story")
    me.sees("Once upon a time")
    me.server.kill()
    me.sees("Reconnecting")
    me.button("Stop").click()
    me.sees("The server cannot be reached")
    Path("go on").touch()
    me.server.start()
    me.link("Timeline").wait_for()
    expect(me.page.locator(".prose")).to_have_text(["Once upon a time, the end."])
    expect(me.page.get_by_text("Reconnecting")).to_be_hidden()
    forgive(me, "net::ERR_")


def test_earlier_conversations_are_paged_and_can_be_deleted(visit):
    me = visit()
    for number in range(23):
        body = {"message": f"Note {number}", "sessionId": "a b?#%"}
        assert me.page.request.post(f"{me.server.url}api/v1/chat", data=body, headers={"X-API-Key": KEY}).ok
    me.page.get_by_role("link", name="Note 0").click()
    expect(me.page.get_by_text("Note 22")).to_be_in_viewport()
    me.button("Show earlier messages").click()
    expect(me.page.locator(".asked")).to_have_text([f"Note {number}" for number in range(23)])
    expect(me.button("Show earlier messages")).to_be_hidden()
    me.ask("Fail")
    me.sees("The provider refused the request.")
    me.button("Delete this conversation").click()
    me.button("Delete").click()
    me.sees("None yet.")
    me.page.go_back()
    expect(me.page.get_by_role("heading", level=1)).to_have_text("Not found")
    forgive(me, "404")


def test_a_message_that_is_refused_is_kept(visit):
    me = visit(agent="desk")
    me.page.get_by_label("Message").fill("[1, 2]")
    me.button("Send").click()
    expect(me.page.get_by_role("alert")).to_contain_text("object")
    expect(me.page.get_by_label("Message")).to_have_value("[1, 2]")
    forgive(me, "400")


def test_a_packs_graph_follows_the_run(visit):
    me = visit(agent="desk")
    me.page.get_by_role("link", name="Workflows").click()
    expect(me.page.locator(".graph .edge")).to_have_count(7)
    me.page.get_by_text("Transitions and their guards").click()
    expect(me.page.get_by_role("row", name="Check")).to_contain_text(["always", "good == false", "otherwise"])
    me.ask(json.dumps({"message": "Where is my order?"}), new=True)
    me.go("inbox")
    me.link("Where is my order").click()
    expect(me.page.locator(".graph .current .name")).to_have_text("Check")
    me.button("Approve").click()
    expect(me.page.locator(".graph svg")).to_have_accessible_name(
        "The workflow of support@1.0.0. The run's path: Triage, Draft, Check, Completed."
    )
    expect(me.page.locator(".graph .taken")).to_have_count(3)


def test_the_link_signs_in_and_its_key_is_not_kept(visit):
    me = visit()
    assert KEY not in me.page.url + me.page.evaluate("JSON.stringify(localStorage)")
    me.page.evaluate("""() => {
        const held = JSON.parse(localStorage["wardian.credential"]);
        localStorage["wardian.credential"] = JSON.stringify({ ...held, accessToken: "a.stale.token" });
    }""")
    me.page.reload()
    me.button("Sign out").click()
    me.page.get_by_label("API key").fill("wrong")
    me.button("Sign in").click()
    expect(me.page.get_by_role("alert")).to_contain_text("key")
    me.page.get_by_label("API key").fill(f"{KEY} ")
    me.button("Sign in").click()
    me.sees("What shall we work on?")
    forgive(me, "401")


def test_users_register_and_see_only_their_own(visit):
    owner = visit("--multi-user", "--open-registration")
    owner.ask("A private note")
    guest = visit(server=owner.server, signed_in=False)
    guest.button("Create an account").click()
    for label, text in ("Email", "guest@example.com"), ("User name", "guest"), ("Password", "a long pass phrase"):
        guest.page.get_by_label(label).fill(text)
    guest.button("Create an account").click()
    guest.sees("None yet.")
    guest.ask("Set the prices")
    guest.link("prices.txt").click()
    guest.sees("Orchid 30")
    owner.page.goto(guest.page.url)
    owner.sees("Not found")

    guest.button("Sign out").click()
    guest.page.get_by_label("Email").fill("guest@example.com")
    guest.page.get_by_label("Password").fill("a long pass phrase")
    guest.button("Sign in").click()
    guest.sees("Orchid 30")
    forgive(owner, "404")


def api(me, path, body, method="POST"):
    reply = me.page.request.fetch(f"{me.server.url}api/v1/{path}", method=method, data=body, headers={"X-API-Key": KEY})
    assert reply.ok, reply.text()
    return reply.json()["data"]


def test_dropped_and_pasted_files_reach_the_chosen_model_and_its_cost_is_shown(visit, loopback):
    loopback.script(say("Two pictures."))
    me = visit("--user-models", "openai:gpt-4o")
    give = """async (box, how) => {
        const canvas = new OffscreenCanvas(9, 9 + Math.floor(performance.now()) % 500);
        canvas.getContext("2d").fillRect(0, 0, 5, 5);
        const data = new DataTransfer();
        const picture = new File([await canvas.convertToBlob()], "image.png");
        data.items.add(how === "drop" ? new File(["a,b"], "a.csv") : picture);
        const init = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
        box.dispatchEvent(how === "drop" ? new DragEvent(how, init) : new ClipboardEvent(how, init));
    }"""
    for how in "drop", "paste", "paste":
        me.page.get_by_label("Message").evaluate(give, how)
    expect(me.page.locator(".chip")).to_have_count(3)
    me.page.get_by_label("Model").select_option("openai:gpt-4o")
    me.ask("What is this?")
    me.sees("Two pictures.")
    sent = json.dumps(loopback.requests[0]["messages"][-1])
    assert (sent.count("data:image/png"), "a.csv" in sent, loopback.requests[0]["model"]) == (2, True, "gpt-4o")
    expect(me.page.get_by_label("Model")).to_have_value("openai:gpt-4o")
    me.link("Timeline").click()
    expect(me.page.locator(".figures")).to_contain_text(re.compile(r"Cost\$0\.0\d{3}"))


def test_a_run_is_allowed_for_good_paused_resumed_and_forked(visit):
    me = visit()
    Path("tap").touch()
    me.ask("Water the plants")
    me.button("Always allow").click()
    me.link("Working").click()
    me.button("Pause").click()
    Path("tap").unlink()
    me.button("Resume").click()
    expect(me.page.locator(".status")).to_have_text("completed")
    assert me.page.locator(".timeline h3").all_inner_texts().count("Approval") == 1

    me.button("Fork").click()
    me.page.get_by_label("Steps to keep").fill("2")
    me.page.keyboard.press("Enter")
    me.button("Resume").click()
    expect(me.page.locator(".timeline .prose")).to_have_text(["Watered."])


def test_a_quarantine_is_tried_again_and_a_signal_is_sent(visit):
    me = visit()
    me.ask("Email the supplier")
    me.button("Try it again").click()
    me.sees("send_email · Quarantine")
    me.button("Give up").click()
    me.link("Timeline").wait_for()
    me.ask("Wait for the van", new=True)
    me.page.get_by_label("Payload").fill('{"at": "noon"}')
    me.button("Send the signal").click()
    expect(me.page.locator(".prose")).to_contain_text('"at":"noon"')


def test_long_lists_show_more(visit):
    me = visit()
    for number in range(52):
        api(me, "chat", {"message": f"Note {number}"})
    me.go("runs")
    for place, first in (me.main, 50), (me.page.get_by_role("navigation", name="Main"), 40):
        expect(notes := place.get_by_role("link", name="Note")).to_have_count(first)
        place.get_by_role("button", name="Show more").click()
        expect(notes).to_have_count(52)


def test_a_scoped_key_signs_in_and_one_that_cannot_read_can_leave(visit):
    me = visit(signed_in=False)
    api(me, "chat", {"message": "A note"})

    def enter(permission):
        me.page.get_by_label("API key").fill(api(me, "auth/api-key", {"permissions": [permission]})["apiKey"])
        me.button("Sign in").click()

    enter("usage:read")
    me.sees("The key lacks chat:read")
    me.button("Sign out").click()
    enter("chat:read")
    me.page.get_by_role("link", name="A note").click()
    me.page.get_by_label("Message").fill("More")
    me.button("Send").click()
    me.sees("The key lacks chat:write")
    forgive(me, "403")


def test_a_user_chooses_a_pack_whose_review_reaches_the_owners_inbox(visit):
    owner, guarded = visit("--multi-user", agent="plain"), copy.deepcopy(PACK)
    guarded["workflows"][0]["states"][3]["humanReviewPolicy"]["approverRole"] = "lead"
    api(owner, "workflows", guarded)
    api(owner, "auth/register", given := {"email": "ada@example.com", "password": "correct horse", "username": "ada"})
    ada = visit(server=owner.server, signed_in=False)
    for label in "Email", "Password":
        ada.page.get_by_label(label).fill(given[label.lower()])
    ada.button("Sign in").click()
    ada.page.get_by_label("Workflow", exact=True).select_option("support@1.0.0")
    ada.ask('{"message": "Where is my order?"}')
    expect(ada.page.get_by_role("heading", level=1)).to_have_text("Where is my order?")
    ada.sees("Go on to Check?")
    owner.go("inbox")
    owner.sees("For ada")
    expect(owner.page.get_by_text("Nothing needs you")).to_be_hidden()
    owner.button("Approve").click()
    ada.link("Timeline").wait_for()
    ada.page.get_by_role("link", name="Workflows").click()
    expect(ada.page.locator(".graph .edge")).to_have_count(7)


def test_a_review_reaches_the_inbox_of_a_user_with_its_role(visit):
    owner, guarded = visit("--multi-user", agent="plain"), copy.deepcopy(PACK)
    guarded["workflows"][0]["states"][3]["humanReviewPolicy"]["approverRole"] = "lead"
    api(owner, "workflows", guarded)
    given = {"email": "bob@example.com", "password": "correct horse", "username": "bob"}
    api(owner, f"auth/users/{api(owner, 'auth/register', given)['user']['id']}/roles", {"roles": ["lead"]}, "PUT")
    run = api(owner, "workflows/support/execute", {"input": {"message": "Where is my order?"}})["id"]
    bob = visit(server=owner.server, signed_in=False)
    for label in "Email", "Password":
        bob.page.get_by_label(label).fill(given[label.lower()])
    bob.button("Sign in").click()
    bob.page.get_by_role("link", name="Inbox").click()
    bob.sees("For owner")
    expect(bob.page.locator("nav .badge")).to_have_text("1")
    bob.button("Approve").click()
    bob.sees("Nothing needs you")
    owner.go(f"runs/{run}")
    owner.sees("Completed")


def test_a_run_that_a_killed_terminal_left_waits_to_be_resumed(visit, cli, monkeypatch, until):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    terminal = cli.start("--app", "studio:agent", "--prompt", "Tell a story")
    until(lambda: "running" in cli("runs", "list", "--json").stdout)
    cli.kill(terminal)
    Path("go on").touch()
    me = visit()
    me.page.get_by_role("link", name="Tell a story").click()
    me.sees("It was broken off")
    me.button("Resume").click()
    me.sees("the end.")


def test_a_run_that_is_set_aside_says_so_and_is_resumed(visit):
    Path("locked").touch()
    me = visit()
    me.ask("Check the stock")
    me.sees("The run cannot go on")
    me.go("runs")
    me.link("Check the stock").click()
    expect(me.main.locator(".status")).to_have_text("stalled")
    expect(me.button("Pause")).to_have_count(0)
    expect(me.main.locator(".figures")).to_contain_text("Steps1")
    Path("locked").unlink()
    me.button("Resume").click()
    me.sees("All there.")


def test_a_message_that_is_sent_again_after_a_lost_reply_starts_one_run(visit, cli):
    me = visit("--confirm-writes")

    def lose(route):
        route.fetch()
        route.abort()

    me.page.route("**/runtime/runs", lose, times=1)
    me.page.get_by_label("Message").fill("Total the sales")
    me.button("Send").click()
    me.sees("The server cannot be reached")
    me.button("Send").click()
    expect(me.page.get_by_label("Message")).to_have_value("")
    expect(me.page.get_by_role("article")).to_have_count(1)
    assert len(cli.json("runs", "list")) == 1
    forgive(me, "ERR_FAILED")
