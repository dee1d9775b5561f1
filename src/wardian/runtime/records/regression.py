"""A pack's regression cases: recorded runs, replayed with no model under the pack as it is today."""

import asyncio
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import unified_diff
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import msgspec
from msgspec import Struct

from wardian.cache.caches import Caches
from wardian.core.failures import UsageError
from wardian.core.state import Run
from wardian.core.workflow.checks import broken, parsed
from wardian.core.workflow.process import Process
from wardian.packs import parts
from wardian.packs.checks import unused_evaluations
from wardian.packs.format import Check
from wardian.packs.load import Loaded
from wardian.runtime.binding import process_of
from wardian.runtime.records.fixtures import Fixture, observed, play, read_fixture, record
from wardian.runtime.runs import Runs

AT_ONCE = min(os.cpu_count() or 1, 8)
DIFF_LINES = 60
_NOT_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Outcome(Struct):
    """It passed if it has no `failure`. `path` has the stages of `workflow` that it went through."""

    pack: str
    name: str
    failure: str = ""
    seconds: float = 0
    reused: bool = False
    workflow: str = ""
    path: list[str] = []


@dataclass
class Suite:
    runs: Runs
    loaded: Loaded
    _processes: dict[str, Process] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.unused = [each for each in unused_evaluations(self.loaded.pack) if each.deterministic is not False]

    @property
    def folder(self) -> Path:
        assert self.loaded.path
        return self.loaded.path.parent / "fixtures"

    def file(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.@ -]*", name):
            raise UsageError(f"{name!r} cannot name a recording. Use letters, digits, dots and dashes.")
        return self.folder / f"{name}.json"

    def process(self, choose: dict[str, str]) -> Process:
        if (key := repr(choose)) not in self._processes:
            self._processes[key] = process_of(self.loaded, self.runs.settings, choose)
        return self._processes[key]

    async def record(self, run: str, choose: dict[str, str]) -> tuple[Fixture, bool]:
        """A run's record names its workflow but not its task, which is found by the process's hash."""
        pack, info = self.loaded.pack, await self.runs.find(run)
        followed = (await self.runs.store.fold(info.session, before=info.first_seq))[0].agent.process
        if not followed or followed.pack.rpartition("@")[0] != pack.id or info.kind != "prompt":
            raise UsageError(f"Run {info.id} did not follow the pack {pack.id}.")
        if not info.finished:
            raise UsageError(f"Run {info.id} is {info.status}. Record it once it has finished.")
        tasks = [{}, *({"task": task.id} for task in pack.task_schemas)]
        ways = [task | workflow | choose for workflow in ({}, {"workflow": followed.workflow}) for task in tasks]
        chosen = next((way for way in ways if self.process(way).hash == followed.hash), None)
        if chosen is None:
            chosen = next((way for way in ways if self.process(way).workflow == followed.workflow), choose)
        return await record(self.runs, info.id, pack.id, chosen, self.process(chosen))

    def _cases(self) -> Iterator[tuple[str, Path, str | None, tuple[Check, ...], bool]]:
        """A recording that no case lists is a case by itself, with every check."""
        listed = set()
        for case in self.loaded.pack.regression_cases:
            for ref in case.fixture_refs:
                listed.add(path := self.file(ref.id))
                name = case.id if len(case.fixture_refs) == 1 else f"{case.id}/{ref.id}"
                yield name, path, ref.version, case.required_checks, True
        for path in sorted(set(self.folder.glob("[!.]*.json")) - listed):
            yield path.stem, path, None, get_args(Check), False

    async def test(self) -> list[Outcome]:
        self.process({})
        room = asyncio.Semaphore(AT_ONCE)

        async def one(
            name: str, path: Path, version: str | None, checks: tuple[Check, ...], listed: bool
        ) -> Outcome | None:
            async with room:
                began, pack = time.monotonic(), self.loaded.pack.id
                try:
                    fixture = read_fixture(path)
                    if fixture.pack != pack and not listed:  # Packs may share a folder.
                        return None
                    if version not in (None, fixture.version):
                        raise UsageError(f"The case asks for version {version}, and {path} is {fixture.version}.")
                    outcome = await self._verified(name, fixture, checks)
                except UsageError as error:
                    outcome = Outcome(pack, name, str(error))
                outcome.seconds = round(time.monotonic() - began, 3)
                return outcome

        outcomes = list(filter(None, await asyncio.gather(*(one(*case) for case in self._cases()))))
        return outcomes + list(self._coverage(outcomes))

    async def _verified(self, name: str, fixture: Fixture, checks: tuple[Check, ...]) -> Outcome:
        runs, process = self.runs, self.process(fixture.choose)
        if runs.app.tools:  # Their code is part of the result, and has no hash.
            return await self._judged(name, fixture, process, checks)

        async def produce() -> bytes:
            return msgspec.json.encode(await self._judged(name, fixture, process, checks))

        def decoded(data: bytes) -> Outcome:
            return msgspec.json.decode(data, type=Outcome)

        cache = runs.resources.services[Caches].work(runs.settings.chosen, runs.user)
        key = name, process.hash, self.unused, fixture, checks, runs.settings["sandbox"]
        data, hit = await cache.reuse("verification", key, produce, keep=lambda data: not decoded(data).failure)
        return msgspec.structs.replace(decoded(data), reused=bool(hit))

    async def _judged(self, name: str, fixture: Fixture, process: Process, checks: tuple[Check, ...]) -> Outcome:
        played = await play(self.runs, fixture, process)
        run, seen = played.state.run, observed(played)
        assert run
        problems = [f"The replay stopped: {played.halt}"] if played.halt else list(self._evaluations(process, run))
        for check in (check for check in seen if check in checks):
            old, new = fixture.expected.get(check, []), seen[check]
            # All that would have come after a stop is missing, which is no news.
            diff = list(unified_diff(old[: len(new)] if played.halt else old, new, lineterm="", n=2))[3:]
            lines = [f"  {line[0]} {line[1:]}" if line[0] != "@" else "    …" for line in diff]
            more = [f"    and {len(lines) - DIFF_LINES} more lines"] * (len(lines) > DIFF_LINES)
            problems += [f"{check} (- recorded, + now):", *lines[:DIFF_LINES], *more] if lines else []
        return Outcome(
            self.loaded.pack.id, name, "\n".join(problems), workflow=process.workflow, path=seen["state_path"]
        )

    def _evaluations(self, process: Process, run: Run) -> Iterator[str]:
        """Those that the pack refers to have been enforced on the way."""
        if run.flow and run.end and run.end.status == "completed":
            scope = run.flow.scope | {"output": parsed(run.end.output)}
            for evaluation in self.unused:
                if fault := broken(parts.checks_of_evaluation(evaluation, ""), scope, run):
                    yield fault[1]

    def _coverage(self, outcomes: list[Outcome]) -> Iterator[Outcome]:
        """A regression evaluation asks for a passing case through each state that refers to it, or else every stage."""
        pack = self.loaded.pack
        visited = {(each.workflow, stage) for each in outcomes if not each.failure for stage in each.path}
        for evaluation in (each for each in pack.evaluation_profiles if each.type == "regression"):
            states = [(flow, state) for flow in pack.workflows for state in flow.states]
            named = [(flow, state) for flow, state in states if evaluation.id in state.evaluation_refs]
            wanted = named or [(flow, state) for flow, state in states if state.id not in flow.terminal_states]
            missed = [state.id for flow, state in wanted if (flow.id, state.id) not in visited]
            yield Outcome(pack.id, evaluation.id, f"No passing case goes through {', '.join(missed)}." * bool(missed))


def junit(outcomes: list[Outcome]) -> bytes:
    def element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, {k: _NOT_XML.sub("\ufffd", str(v)) for k, v in attributes.items()})

    root = ElementTree.Element("testsuites")
    for pack in dict.fromkeys(outcome.pack for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.pack == pack]
        failures, seconds = sum(bool(each.failure) for each in own), round(sum(each.seconds for each in own), 3)
        suite = element(root, "testsuite", name=pack, tests=len(own), failures=failures, errors=0, time=seconds)
        for outcome in own:
            case = element(suite, "testcase", classname=pack, name=outcome.name, time=outcome.seconds)
            if outcome.failure:
                failure = element(case, "failure", message=outcome.failure.partition("\n")[0])
                failure.text = _NOT_XML.sub("\ufffd", outcome.failure)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
