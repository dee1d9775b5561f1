"""The examples in Python and JavaScript, and the messages that pages quote."""

import base64
import io
import json
import runpy
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from docs.pages import ROOT, blocks, case, quotes, shows, swap
from fetch.web import reply
from loopback import call, js, say

from wardian import Agent
from wardian.core.workflow.guards import holds
from wardian.sandbox import modules

slow = pytest.mark.slow
WRITE_CHART = """import { readTable } from "host:fs-read"; import { writeFile } from "host:fs-write";
export default () => writeFile("revenue.txt", String(readTable("2026.csv")[0].revenue))"""


def python(code):
    Path("example.py").write_text(code)
    return SimpleNamespace(**runpy.run_path("example.py", run_name="__main__"))


def execute(code, event=None, **settings):
    result = Agent(base_dir=".", auto_approve=True, **settings).execute(code, event)
    assert result.status == "completed", result
    return result.output


@pytest.mark.parametrize("code", [case("python.md", block.content) for block in blocks("python.md")])
def test_the_python_page_checks_itself(code):
    assert "assert " in code
    python(code)


@slow
@shows("python.md", code="wages-june")
def test_a_killed_program_is_run_again(code, sh):
    kill = '\n    name == "Bo" and __import__("os").kill(__import__("os").getpid(), 9)'
    Path("wages.py").write_text(swap(code, {"print(name, file=file)": f"print(name, file=file){kill}"}))
    sh("python wages.py; exit", exits=137)
    assert Path("paid.txt").read_text() == "Ada\nBo\n"
    sh("python wages.py")


@shows("README.md", code="from wardian import")
def test_the_first_agent(code, loopback, capsys):
    loopback.script(call("stock", sku="A-1"), say("Twelve."))
    python(code)
    assert (loopback.results, capsys.readouterr().out) == (["12"], "Twelve.\n")


@shows("artifacts.md", code="from wardian import")
def test_artifacts_from_python(code, loopback, capsys):
    loopback.script(js(WRITE_CHART))
    python(code)
    name, size, inputs = capsys.readouterr().out.split(maxsplit=2)
    assert (name, size, "2026.csv" in inputs) == ("revenue.txt", "4", True)


@shows("memory.md", code="from wardian import")
def test_memory_from_python(code, loopback, capsys):
    python(code)
    assert capsys.readouterr().out.startswith("Acme pays in francs 0.")


@shows("modules.md", code="parseHtml(page)")
def test_a_page_is_zipped(code):
    archive = zipfile.ZipFile(io.BytesIO(base64.b64decode(execute(code, {"page": '<a href="/f">Ferns</a>'}))))
    assert archive.read("page.txt") == b"Ferns"
    assert json.loads(archive.read("links.json")) == [{"href": "/f", "text": "Ferns"}]


@shows("modules.md", code='set("visits"')
def test_shared_state_counts(code):
    assert [Agent().execute(code, session_id="one").output for _ in range(2)] == [1, 2]


@shows("modules.md", code="all([[readFile")
def test_parallel_reads(code):
    for name in "ab":
        Path(f"{name}.txt").write_text(name)
    assert execute(code) == [{"content": "a"}, {"content": "b"}]


@shows("modules.md", exports="EXPORTS =", module="wardian:compute")
def test_a_built_in_module(exports, module, monkeypatch):
    comment, line = exports.splitlines()
    assert line in (ROOT / "src" / comment.removeprefix("# ")).read_text()
    built_in = {**modules.builtin_modules(), "ha:example": module}
    monkeypatch.setattr(modules, "builtin_modules", lambda: built_in)
    code = """import { createZip } from "ha:zip-format"; import { namesIn } from "ha:example";
      export default () => namesIn(createZip([{ name: "a.txt", data: "a" }]))"""
    assert execute(code) == ["a.txt"]


@shows("skills.md", skill="triggers:", code="readSkillFile")
def test_a_skill_and_its_files(skill, code, home, loopback):
    (home / "skills/brand/assets").mkdir(parents=True)
    (home / "skills/brand/SKILL.md").write_text(skill)
    (home / "skills/brand/assets/logo.png").write_bytes(bytes(7))
    assert execute(code) == 7
    Agent().run("Write this week's stock note.")
    assert skill.splitlines()[-1] in json.dumps(loopback.requests[0]["messages"][-1])


@shows("bash.md", command="tee regions.txt")
def test_a_pipeline(command):
    Path("sales.csv").write_text("fern,North\npalm,South\nmoss,South\n")
    printed = execute('export { execute_bash as default } from "host:tools"', {"command": command})["stdout"]
    assert printed.split() == Path("regions.txt").read_text().split() == ["2", "South", "1", "North"]


@shows("fetch.md", code="fetchJSON(", command="curl -sfL")
def test_stars_are_fetched(code, command, web):
    web.routes["/repos/python/cpython"] = reply({"stargazers_count": 70_000})
    assert execute(code) == 70_000
    shell = f'{code.splitlines()[0]}\nexport {{ execute_bash as default }} from "host:tools"'
    assert execute(shell, {"command": command})["stdout"] == "70000\n"


@shows("packs.md", guard="input.vip == true")
def test_a_guard(guard):
    people = [(6, False, "a@b.org"), (1, True, "a@b.org"), (1, False, "a@b.org"), (6, True, "a@example.com")]
    scopes = [{"variables": {"score": score}, "input": {"vip": vip, "email": email}} for score, vip, email in people]
    assert [holds(guard.strip(), scope) for scope in scopes] == [True, True, False, False]


@slow
@shows("reading.md", dates="day and month are unclear", text="a.txt: ")
def test_unclear_files_are_named(dates, text):
    Path("t.csv").write_text("when,n\n01/02/2024,1\n")
    Path("a.txt").write_bytes("city\nTromsø".encode("cp1252"))
    code = """import { readTable, readFile } from "host:fs-read";
      export default () => {
        try { readTable("t.csv") } catch (error) { return [error.message, readFile("a.txt").error] }
      }"""
    first, second = execute(code)
    assert quotes(dates, first), first
    assert quotes(text, second), second


@slow
@shows("reading.md", code="contract.pdf")
def test_three_kinds_of_file_are_read(code):
    execute("""import { createWorkbook, exportToFile } from "ha:xlsx"; import { markdownToPdf } from "ha:pdf";
      import * as fs from "host:fs-write";
      export default () => {
        const book = createWorkbook();
        book.addSheet("2024").addData([["plant", "amount"], ["fern", 3], ["palm", 4]]);
        exportToFile(book, "sales.xlsx", fs.writeFileBinary);
        markdownToPdf("We agree.", "contract.pdf", fs);
        fs.writeFile("notes.txt", "Water them.");
      }""")
    assert execute(code) == {"total": 7, "firstPage": "We agree.\n\n1", "notes": "Water them."}


def text_of(path):
    return execute(
        'import { readDocument } from "host:fs-read"; export default (path) => readDocument(path.at).text', {"at": path}
    )


@slow
@pytest.mark.parametrize(
    ("code", "file", "words"),
    [
        case("decks.md", "Living cargo", then=("deck.pptx", "Ferns grew by half")),
        case("decks.md", "markdownToPptx(", then=("deck.pptx", "They like shade")),
        case("pdf.md", "pdf.createDocument(", then=("sales.pdf", "Orchids")),
        case("pdf.md", "markdownToPdf(", then=("notes.pdf", "They like shade")),
        case("word.md", "markdownToDocx(", then=("ferns.docx", "They like")),
        case("word.md", "docx.titlePage(", then=("sales.docx", "Sales grew in every region")),
        case("workbooks.md", "createWorkbook(", then=("sales.xlsx", "165")),
    ],
)
def test_a_document_is_written_with_no_finding(code, file, words):
    from PIL import Image

    Image.new("RGB", (400, 300), "green").save("fern.png")
    Path("notes.md").write_text("# Ferns\n\nThey like shade.\n\n![A fern](fern.png)\n")
    assert not execute(code).get("findings")
    assert words in text_of(file)


@slow
@pytest.mark.parametrize(
    ("whole", "part", "file", "words"),
    [
        case("decks.md", "Living cargo", "layoutColumns(", then=("deck.pptx", "Eight months")),
        case("workbooks.md", "createWorkbook(", "addPivotTable(", then=("sales.xlsx", "65")),
    ],
)
def test_a_part_fits_before_the_export(whole, part, file, words):
    assert not execute(swap(whole, {"  return ": f"{part}  return "})).get("findings")
    assert words in text_of(file).replace("165", "")


@slow
@pytest.mark.parametrize(
    ("whole", "part", "template", "file"),
    [
        case("decks.md", "Living cargo", "brand.potx", then=("brand.potx", "deck.pptx")),
        case("word.md", "docx.titlePage(", "letterhead.docx", then=("letterhead.docx", "sales.docx")),
    ],
)
def test_a_template_takes_the_place_of_the_theme(whole, part, template, file):
    import docx
    import pptx

    deck = file.endswith(".pptx")
    load = pptx.Presentation if deck else docx.Document
    blank = load()
    if not deck:
        blank.sections[0].page_width = 7_620_000
    blank.save(template)
    imports, creation = part.split("\n\n")
    (line,) = (line for line in whole.splitlines() if creation.partition("(")[0] in line)
    execute(imports + swap(whole, {line: creation}))
    assert load(file).slide_width == blank.slide_width if deck else load(file).sections[0].page_width == 7_620_000
