import re
import runpy
from pathlib import Path

import pytest

from wardian.runtime import settings
from wardian.tools import catalog

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "docs/reference.md"
GROUPS = {
    "Of a run": settings.RUN_SETTINGS,
    "Of the store": settings.STORE_SETTINGS,
    "Of the terminal": settings.DISPLAY_SETTINGS,
    "Of `serve` and `worker`": settings.SERVER_SETTINGS + settings.WORKER_SETTINGS,
}
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_the_python_examples_run(number):
    assert "assert " in EXAMPLES[number]
    Path("example.py").write_text(EXAMPLES[number])
    runpy.run_path("example.py")


def cell(text):
    return " ".join(str(text).split()).replace("|", "\\|")


def reference():
    lines = [
        "# Reference",
        "",
        "This page is made from the tables in the source.",
        "",
        "## Settings",
        "",
        "`--max-steps` is also the variable `WARDIAN_MAX_STEPS`, the key `maxSteps` in `config.json` and the keyword",
        "`max_steps` of `Agent`; and so for each. A flag beats a variable, which beats the file.",
    ]
    for title, group in GROUPS.items():
        lines += ["", f"### {title}", "", "| Flag | Default | Meaning | Also |", "|---|---|---|---|"]
        for s in group:
            flag = cell(f"{s.flag} {s.kind.metavar}")
            lines.append(f"| `{flag}` | {s.default or ''} | {cell(s.help)} | {s.also and f'`{s.also}`'} |")
    lines += ["", "## Tools", "", "What the model can call. An argument with `?` is optional."]
    for title, tools in ("Listed in each request", catalog.LISTED), ("Through `use_tool`", catalog.RARE):
        lines += ["", f"### {title}", "", "| Tool | Arguments | What the model is told |", "|---|---|---|"]
        for tool in tools:
            required = tool.spec.parameters["required"]
            arguments = ", ".join(name + "?" * (name not in required) for name in tool.parameters)
            lines.append(f"| `{tool.name}` | {arguments} | {cell(tool.spec.description)} |")
    return "\n".join([*lines, ""])


def test_the_reference_is_current():
    assert {s.name for group in GROUPS.values() for s in group} == settings.SETTINGS.keys()
    assert reference() == REFERENCE.read_text(), "Run python tests/test_docs.py."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


if __name__ == "__main__":
    REFERENCE.write_text(reference())
