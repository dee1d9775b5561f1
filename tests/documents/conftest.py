"""Runs handlers for real, and opens the files that they write in other programs, which .ci/office installs."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from wardian import Agent
from wardian.runtime.python import background

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
VALIDATOR = CACHE / "wardian-office/node_modules/.bin/ooxml-validator"


@dataclass
class Made:
    """`files` are keyed by their paths below `base`. `findings` are the lines that the model reads beside `output`."""

    output: Any
    error: str | None
    files: dict[str, Path]
    findings: list[str]


@pytest.fixture(scope="session")
def documents_home(tmp_path_factory):
    return tmp_path_factory.mktemp("documents").resolve()


@pytest.fixture
def make(base, documents_home, monkeypatch):
    """Runs a handler that may use `base`. The tests share a home, and so a warm worker and renderer."""
    monkeypatch.setenv("WARDIAN_HOME", str(documents_home))

    def run(code, event=None, *, fails=False, **settings):
        updates = []

        async def execute():
            async with Agent(base_dir=base, **settings).runs(listener=updates.append) as runs:
                return await runs.execute(code, event, "execute")

        result = background.wait(execute())
        assert result.status == ("failed" if fails else "completed"), result.error or result.output
        outcome = json.loads(next(update.text for update in updates if update.kind in ("result", "error")))
        files = {Path(path).relative_to(base).as_posix(): Path(path) for path in result.files}
        return Made(result.output, result.error, files, outcome.get("consoleOutput", []))

    return run


def _run(program, *args):
    assert shutil.which(program), f"{program} is missing. Run .ci/office to install it."
    return subprocess.run([program, *map(str, args)], capture_output=True, text=True, timeout=110, check=False)


@pytest.fixture
def validate():
    """Fails unless the Open XML SDK finds nothing wrong with an .xlsx, .pptx or .docx file."""

    def check(path):
        done = _run(VALIDATOR, path)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


@pytest.fixture
def convert(tmp_path):
    """Opens a file in LibreOffice and saves it in another format. Gives the new path."""

    def save(path, to="pdf"):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
        done = _run("soffice", profile, "--headless", "--convert-to", to, "--outdir", folder, path)
        saved = folder / f"{path.stem}.{to.partition(':')[0]}"
        assert saved.exists(), f"LibreOffice could not open {path.name}: {done.stdout}{done.stderr}"
        return saved

    return save


@pytest.fixture
def pictures(convert, tmp_path):
    """A PNG file for each page of a PDF, or of a file that LibreOffice opens."""

    def draw(path, dpi=60):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        done = _run("pdftoppm", "-png", "-r", dpi, path if path.suffix == ".pdf" else convert(path), folder / "page")
        assert done.returncode == 0, done.stderr
        return sorted(folder.glob("page*.png"))

    return draw
