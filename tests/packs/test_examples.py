"""With RECORD_EXAMPLES=1 these tests also record the examples' cases afresh."""

import os
import runpy
import shutil
from pathlib import Path

import pytest
from packs.building import answer
from packs.commands import wardian_pack

from wardian import Agent
from wardian.testing import ScriptedModel, call, js

PACKS = Path(__file__).parents[2] / "examples/packs"
REFUNDS, REPORT = PACKS / "refunds/refunds.domain.yaml", PACKS / "report/report.domain.yaml"
ANALYSIS = """
import { readTable } from "host:fs-read";
export default function () {
  const rows = readTable("sales.csv"), revenue = {};
  for (const row of rows) revenue[row.product] = (revenue[row.product] ?? 0) + row.units * row.price;
  return { rows: rows.length, revenue };
}"""
WRITING = """
import * as pdf from "ha:pdf";
import { barChart } from "ha:pdf-charts";
import * as fsWrite from "host:fs-write";
export default function ({ revenue, headline }) {
  const lines = Object.entries(revenue).sort((a, b) => b[1] - a[1]), doc = pdf.createDocument({ theme: "light-clean" });
  const euros = (amount) => `€${Math.round(amount).toLocaleString("en-US")}`;
  pdf.addContent(doc, [
    pdf.heading({ text: headline }),
    barChart({ categories: lines.map((l) => l[0]), series: [{ name: "Revenue", values: lines.map((l) => l[1]) }] }),
    pdf.table({
      headers: ["Product", "Revenue"],
      rows: lines.map(([name, amount]) => [name, euros(amount)]),
      footerRow: ["Total", euros(lines.reduce((sum, l) => sum + l[1], 0))],
    }),
  ]);
  return pdf.exportToFile(doc, "report.pdf", fsWrite);
}"""


def record(pack, run, case):
    if os.environ.get("RECORD_EXAMPLES"):
        wardian_pack("record", pack, run.run_id, case, "--force")


@pytest.fixture
def refund():
    shop = runpy.run_path(PACKS / "refunds/shop.py")

    def start(order, amount):
        steps = call("find_order", order=order), answer(due=amount), call("refund", order=order, amount=amount)
        model = ScriptedModel(*steps, answer(refunded=amount, message="We are sorry. Your money is on its way."))
        agent = Agent(model, pack=REFUNDS, tools=[shop["find_order"], shop["refund"]], name="shop", auto_approve=True)
        run = agent.run({"order": order, "complaint": "The glass is cracked."})
        return agent, run, lambda: [row["amount"] for row in shop["query"]("SELECT amount FROM refunds")]

    return start


def test_a_large_refund_waits_for_a_person_and_can_be_taken_back(refund):
    agent, run, paid = refund("A-100", 180)
    assert (run.pending.detail["arguments"], paid()) == ({"order": "A-100", "amount": 180}, [])
    assert (agent.approve(run.run_id).output["refunded"], paid()) == (180, [180])
    record(REFUNDS, run, "cracked-case")
    agent.undo(run.run_id)
    assert paid() == []


def test_a_refund_of_more_than_was_paid_is_compensated(refund):
    _, run, paid = refund("A-101", 19)
    assert (run.pending.kind, paid()) == ("review", [])
    assert "has been compensated" in run.pending.message


def test_the_report_is_written_from_the_table(base):
    from pypdf import PdfReader

    shutil.copy(PACKS / "report/data/sales.csv", base)
    revenue = {"Ferns": 1392, "Glass cases": 5370, "Orchids": 1932, "Mosses": 852}
    headline = "Glass cases brought in over half of the revenue"
    model = ScriptedModel(
        js(ANALYSIS),
        answer(rows=9, revenue=revenue),
        js(WRITING, {"revenue": revenue, "headline": headline}),
        answer(file="report.pdf", headline=headline),
    )
    run = Agent(model, pack=REPORT, base_dir=base).run({"table": "sales.csv"})
    assert run.files == (str(base / "report.pdf"),), model.results
    assert '"Glass cases":5370' in model.results[0]
    assert "€9,546" in PdfReader(run.files[0]).pages[0].extract_text()
    record(REPORT, run, "last-quarter")


def test_the_examples_are_valid_and_their_cases_pass():
    assert wardian_pack("check", PACKS).count("Its process is sha256:") == 2
    assert "2 passed, 0 failed" in wardian_pack("test", PACKS)
    assert os.listdir() == []
