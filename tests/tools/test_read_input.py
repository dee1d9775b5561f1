import json

import xlsxwriter

from wardian import Agent
from wardian.testing import ScriptedModel, call


def test_a_document_is_read_and_paged_without_code(base):
    with xlsxwriter.Workbook(base / "Sales.XLSX") as book:
        sheet = book.add_worksheet("Sales")
        sheet.write_row(0, 0, ["city", "amount"])
        sheet.write_row(1, 0, ["Oslo", 5])
    model = ScriptedModel(
        call("read_input", path="Sales.XLSX"), call("read_output", path="Sales.XLSX", startLine=5), "ok"
    )
    Agent(model, base_dir=base).run("Look")
    whole, page = (json.loads(result)["content"] for result in model.results)
    assert whole.startswith("## Sales\n\n| city | amount |")
    assert page == "| Oslo | 5 |"
