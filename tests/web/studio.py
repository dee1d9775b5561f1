"""The agents that the page is tested against. Only the model is scripted: each request has its own replies."""

import asyncio
import dataclasses
import json
from pathlib import Path

from msgspec.structs import replace

from wardian import Agent, Failure, tool
from wardian.core.messages import UserMessage
from wardian.store.stalls import Denied
from wardian.testing import ScriptedModel, call, js

SALES = "Region,Month,Revenue\nNorth,Jan,48200\nNorth,Feb,51900\nSouth,Jan,30100\nSouth,Feb,28400\nWest,Feb,39750\n"
TOTAL = """import { readTable } from "host:fs-read";
import { writeFile } from "host:fs-write";

export default () => {
  const regions = Object.groupBy(readTable("sales.csv"), (row) => row.Region);
  const sum = (rows) => rows.reduce((total, row) => total + row.Revenue, 0);
  const lines = Object.entries(regions).map(([name, rows]) => `${name},${sum(rows)}`);
  writeFile("totals.csv", ["Region,Revenue", ...lines].join("\\n"));
  return lines;
};"""
TOTALS = """The **North** leads, with half of all revenue.

| Region | Revenue |
|---|--:|
| North | 100,100 |
| South | 58,500 |
| West | 39,750 |

The figures are in `totals.csv`."""
HOSTILE = "<img src=x onerror='window.ran=1'><script>window.ran=1</script>"
DOCUMENTS = """import { markdownToDocx } from "ha:docx";
import * as pdf from "ha:pdf";
import { barChart } from "ha:pdf-charts";
import * as p from "ha:pptx";
import * as xlsx from "ha:xlsx";
import * as fs from "host:fs-write";

export default ({ hostile }) => {
  const rows = [["Region", "Revenue"], ["North", 100100], ["South", 58500]];
  const book = xlsx.createWorkbook();
  book.addSheet("Sales").addData(rows, "A1");
  book.addSheet("Notes").addData([[hostile]], "A1");
  xlsx.exportToFile(book, "sales.xlsx", fs);
  const deck = p.createPresentation();
  p.titleSlide(deck, { title: "The quarter in review", subtitle: "Sales" });
  p.contentSlide(deck, { title: "Two things to do next", items: ["Hire in the south", "Hold prices"] });
  p.exportToFile(deck, "review.pptx", fs);
  const report = pdf.createDocument({ title: "Sales" });
  const chart = barChart({ categories: ["North", "South"], series: [{ name: "Revenue", values: [100100, 58500] }] });
  pdf.addContent(report, [pdf.heading({ text: "The north leads" }), chart]);
  pdf.exportToFile(report, "report.pdf", fs);
  markdownToDocx("# Memo\\n\\nThe north sold **half**.\\n\\n- Hire in the south\\n- Hold prices", "memo.docx", fs);
  fs.writeFile("page.html", hostile);
  const shapes = '<script>window.ran=1</script><circle cx="60" cy="60" r="50" fill="teal"/>';
  fs.writeFile("logo.svg", `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 120 120">${shapes}</svg>`);
  fs.writeFile("broken.pdf", "%PDF-1.7 and no more");
};"""


def write(path, text):
    code = 'import { writeFile } from "host:fs-write"; export default (e) => writeFile(e.path, e.text);'
    return js(code, {"path": path, "text": text})


def told(prompt):
    return f"I was told: `{prompt.messages[-1].results[0].text}`"


SCRIPTS = {
    "Total the sales": [replace(js(TOTAL), text="I'll add up each region."), TOTALS],
    "Set the prices": [write("prices.txt", "Fern 12\nMoss 4\nOrchid 30\n"), "The prices are set."],
    "Raise the price": [write("prices.txt", "Fern 12\nMoss 5\nOrchid 30\n"), "Moss now costs 5."],
    "Refund order": [call("refund", order="1042", amount=89.5), told],
    "Email the supplier": [call("send_email", to="orders@example.com", subject="40 ferns"), told],
    "Book the courier": [call("book_courier", parcel="P-17"), told],
    "Plan the delivery": [call("ask_user", question="Which day suits?", choices=["Tuesday", "Friday"]), told],
    "Make the documents": [js(DOCUMENTS, {"hostile": HOSTILE}), "Here they are."],
    "Repeat after me": [
        call("refund", order=f"{HOSTILE}\u202e", amount=1, account=2**63 - 1),
        f"{HOSTILE}\n\n[run](javascript:window.ran=1) [page](/api/v1/status) [data](data:image/png;base64,AA) "
        "![pixel](http://localhost/pixel.png) [good](https://example.com/)",
    ],
    "Water the plants": [call("water", bed=1), call("water", bed=2), "Watered."],
    "Wait for the van": [js('import * as r from "ha:runtime"; export default () => r.waitForSignal("van")'), told],
    "Check the stock": [call("stock"), "All there."],
    "Fail": [],
}


class Model:
    name = "scripted"

    async def reply(self, prompt, on_delta):
        start = max(at for at, message in enumerate(prompt.messages) if isinstance(message, UserMessage))
        asked = prompt.messages[start].text
        if "Tell a story" in asked:
            on_delta("text", "Once upon a **time**")
            while not Path("go on").exists():
                await asyncio.sleep(0.02)
            on_delta("text", ", the end.")
            steps, on_delta = ["Once upon a **time**, the end."], lambda *_: None
        else:
            steps = next((steps for words, steps in SCRIPTS.items() if words in asked), ["Noted."])
        if not steps:
            raise Failure("The provider refused the request.")
        return await ScriptedModel(*steps).reply(replace(prompt, messages=prompt.messages[start:]), on_delta)


@tool(approval=True)
def refund(order: str, amount: float, account: int | None = None) -> str:
    """Pay a customer back."""
    return f"refunded {amount}"


@tool
def send_email(to: str, subject: str) -> None:
    """Send an email."""
    raise Failure("The mail server hung up before it answered", "timeout", effect="unknown")


@tool
def book_courier(parcel: str) -> None:
    """Have a parcel fetched."""
    raise Failure("The booking was made, but has no label", effect="committed")


@tool(approval=True)
async def water(bed: int) -> None:
    """Water a bed, for as long as the tap is open."""
    while Path("tap").exists():
        await asyncio.sleep(0.02)


@tool(effect="read")
def stock() -> None:
    """Count the pots."""
    if Path("locked").exists():
        raise Denied("The bucket s3://shop/blobs cannot be used: AccessDenied. Check it and the AWS_* variables.")


agent = Agent(Model(), tools=[refund, send_email, book_courier, stock, dataclasses.replace(water, standing="water")])

_GOALS = {"Triage": "Sort the message.", "Look up": "Find the order.", "Draft": "Write a reply."}
_GOALS |= {"Check": "Read the reply over.", "Completed": "Send it.", "Failed": "Give up."}
_REVIEW = {"humanReviewPolicy": {"required": True}}
_EDGES = [
    ("Triage", "Look up", "known == false"), ("Triage", "Draft", None), ("Triage", "Failed", None),
    ("Look up", "Draft", None), ("Draft", "Check", None), ("Check", "Draft", "good == false"),
    ("Check", "Completed", None),
]  # fmt: skip
_WORKFLOW = {
    "id": "main", "version": "1", "initialState": "Triage", "terminalStates": ["Completed", "Failed"],
    "states": [{"id": name, "goal": goal} | (_REVIEW if name == "Check" else {}) for name, goal in _GOALS.items()],
    "transitions": [{"from": a, "to": b} | ({"guard": guard} if guard else {}) for a, b, guard in _EDGES],
}  # fmt: skip
_ANSWERS = [json.dumps(answer) for answer in ({"known": True}, {"reply": "It ships on Friday."}, {"good": True})]
_TASK = {"id": "ask", "version": "1", "taskType": "ask", "inputSchema": {"type": "object"}, "outputContractRef": "any"}
PACK = {"id": "support", "version": "1.0.0", "name": "Support", "workflows": [_WORKFLOW], "taskSchemas": [_TASK]}
PACK["outputContracts"] = [{"id": "any", "version": "1", "schema": {"type": "object"}}]
plain = Agent(ScriptedModel(*_ANSWERS))
desk = Agent(ScriptedModel(*_ANSWERS), pack=PACK)
