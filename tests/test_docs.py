import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

from wardian.cli.main import wardian
from wardian.cli.signposts import SIGNPOSTS
from wardian.models.catalog import PROVIDERS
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
VARIABLES = {
    "WARDIAN_HOME": "The [home folder](command-line.md#settings). Default: `~/.wardian`",
    **{
        f"WARDIAN_{name} HYPERAGENT_{name}": f"`{flag}`"
        for name, flag in {
            "PROMPT": "--prompt",
            "PROMPT_FILE": "--prompt-file",
            "LIST_MODELS": "--list-models",
            "RESUME_SESSION": "--resume",
        }.items()
    },
    "WARDIAN_SERVER HYPHA_BASE_URL": "[`--server`](remote.md)",
    "WARDIAN_API_KEY": "The owner's key of a [server](server.md), and the key that `--server` sends",
    "WARDIAN_JWT_SECRET JWT_SECRET": "Signs a server's [tokens](server.md#keys-and-users)",
    **{
        f"WARDIAN_OWNER_{part} HYPHA_OWNER_{part}": f"The owner's {part.lower()} on a server"
        for part in ("EMAIL", "USERNAME", "PASSWORD")
    },
    "HYPHA_PROVIDER HYPHA_INFERENCE_DEFAULT_BACKEND HYPHA_LLM_DEFAULT_PROVIDER": "The default [provider](models.md)",
    **{
        f"HYPHA_LLM_DEFAULT_{alias}_TARGET": f"The model that `default-{alias.lower()}` names"
        for alias in ("CHAT", "FAST", "REASONING")
    },
    "HYPHA_INFERENCE_RUNTIME_PROVIDER": "Whether hypha's [back ends](from-hypha.md) are meant, or its providers",
    "WARDIAN_OPENAI_API": "`chat` or `responses`: [OpenAI's protocol](models.md)",
    "WARDIAN_CACHE_SECRET": "Keeps users' [cached prefixes](models.md#reasoning-and-caching) apart",
    "COPILOT_GITHUB_TOKEN COPILOT_CLI_PATH COPILOT_PROVIDER_*": "[GitHub Copilot](models.md#github-copilot)",
    "WARDIAN_SERVING_CACHE_* HYPHA_SERVING_CACHE_*": "The serving cache's [policy](caches.md#settings)",
    "WARDIAN_WORKCACHE_* HYPHA_WORKCACHE_*": "The WorkCache's [policy](caches.md#settings)",
    "WARDIAN_REDIS_URL REDIS_URL REDIS_*": "The caches' [Redis server](caches.md#stores)",
    "OTEL_*": "[Traces](observability.md)",
    "HTTPS_PROXY HTTP_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE": "The [network](models.md#network)",
    "NO_COLOR": "Turns colour off",
}
"""Those that stand for no row of the settings table."""
GUIDES = [ROOT / "docs/from-hyperagent.md", ROOT / "docs/from-hypha.md"]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def cell(text):
    return " ".join(str(text).split()).replace("|", "\\|")


def names(text):
    return ", ".join(f"`{name}`" for name in text.split())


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
            lines.append(f"| `{flag}` | {s.default or ''} | {cell(s.help)} | {names(s.also)} |")
    lines += ["", "### Of providers", "", "[Models](models.md#your-own-server) says what each means.", ""]
    lines += ["| Provider | Key | Address | More |", "|---|---|---|---|"]
    for prefix, p in PROVIDERS.items():
        more = " ".join(f"{p.family}_{name}" for name in ("ENABLED", "ENDPOINT", "TIMEOUT_MS") if p.family)
        lines.append(f"| `{prefix}:` | `{p.key_variable}` | {names(' '.join(p.url_variables))} | {names(more)} |")
    lines += ["", "### Other variables", "", "| Variables | Meaning |", "|---|---|"]
    lines += [f"| {names(variables)} | {meaning} |" for variables, meaning in VARIABLES.items()]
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


def test_the_reference_has_every_variable_that_the_source_names():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    named = set(re.findall(r'"((?:WARDIAN|HYPHA|HYPERAGENT|HYPERLIGHT|COPILOT|REDIS)_[A-Z_]*[A-Z])"', source))
    listed = re.findall(r"`([A-Z_]+\*?)`", reference()) + [s.variable for s in settings.SETTINGS.values()]
    assert len(named) > 40
    assert [name for name in named if not any(fnmatch(name, pattern) for pattern in listed)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_that_a_page_names_exist(page):
    for line in re.findall(r"`wardian ([^`]*)`", page.read_text()):
        command = wardian
        for word in line.partition(" -- ")[0].replace("[", "").replace("]", "").split():
            if re.fullmatch(r"--[a-z-]+", word):
                assert word == "--help" or any(word in (*p.opts, *p.secondary_opts) for p in command.params), line
            elif hasattr(command, "commands") and re.fullmatch(r"[a-z-]+", word):
                assert word in command.commands or line.startswith("-"), line
                command = command.commands.get(word, command)


def test_the_guides_have_every_signpost():
    text = "".join(page.read_text() for page in GUIDES)
    spans = re.findall(r"`([^`\n]+)`", text)
    assert [name for name in SIGNPOSTS if not any(fnmatch(name, span.replace("…", "*")) for span in spans)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            prose = re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)
            headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


if __name__ == "__main__":
    REFERENCE.write_text(reference())
