import os
from contextlib import closing
from random import Random

import pytest
from crash.programs import programs
from crash.simulation import Broken, Simulation
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from wardian.gate import files
from wardian.gate.attempts import Attempts
from wardian.store.log import Log
from wardian.store.sqlite import Sqlite

NAMED = {
    "files": [
        ("handler", [["append", "a", "[t0]\n"], ["measure", "a"], ["write", "b", "[t1]\n"], ["rename", "b", "d/c"]]),
        ("composite", [["mkdir", "e"], ["remove", "a"]]),
    ],
    "bash": [
        ("model", [["bash", "echo [t0] >> a; mkdir e; sort b | uniq -c > e/n; mv d/c e; rm b; echo [t1] >> a; cat a"]]),
        ("model", [["bash", 'r="<$RANDOM $(date +%s%N)>"; echo "$r" >> drawn; echo "$r" >> "drawn again"']]),
    ],
    "timer": [("handler", [["append", "a", "[t0]\n"], ["sleep", 5], ["draw"], ["append", "a", "[t1]\n"]])],
    "chance": [("handler", [["draw"], ["count"]])],
    "batch": [("handler", [["all", ["pay", "t0"], ["book", "t1"], ["append", "a", "[t2]\n"], ["ship", "t3"]]])],
    "gather": [("composite", [["all", ["sign", "t0"], ["pay", "t1"]]])],
    "fixed": [("handler", [["all", ["pay", "t0"], ["append", "a", "[t1]\n"]], ["throw"], ["pay", "t2"]])],
}
SMALL = [("handler", [["pay", "t0"], ["append", "a", "[t1]\n"], ["write", "b", "[t2]\n"], ["append", "a", "[t3]\n"]])]


def generated(examples):
    """Shrinking would take minutes, and the failure names its program and its crash."""
    return settings(max_examples=examples, phases=[Phase.generate], suppress_health_check=list(HealthCheck))


@pytest.fixture
def simulation(base, monkeypatch):
    with closing(Simulation(base, monkeypatch)) as simulation:
        yield simulation
    print(dict(simulation.counts))


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "gather")) for n in NAMED])
def test_a_crash_at_any_boundary_repeats_nothing_and_loses_nothing(simulation, name):
    simulation.check(NAMED[name], Random(0), again=0.2, afterwards=0.1)
    assert min(simulation.counts[what] for what in ("kills", "power cuts", "crashes in recovery")) > 0
    assert bool(simulation.counts["quarantines"]) == (name in ("batch", "gather", "fixed"))


def test_an_undo_survives_a_crash_at_any_boundary(simulation):
    simulation.check_undo([("composite", [["ship", "t0"], ["pay", "t1"], ["rename", "a", "d/n"]])], Random(0))
    assert simulation.counts["quarantines"]


@generated(2)
@given(programs(size=3), st.integers())
def test_a_few_generated_runs_survive(simulation, program, seed):
    simulation.check(program, Random(seed), again=0.1, afterwards=0.1)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("outside", [True, False], ids=["any tools", "files only"])
@generated(25)
@given(st.data())
def test_many_generated_runs_survive(simulation, outside, data):
    simulation.check(data.draw(programs(outside)), Random(data.draw(st.integers())), afterwards=0.3)
    assert outside or not simulation.counts["quarantines"]


@pytest.mark.slow
@pytest.mark.timeout(900)
@generated(12)
@given(programs(), st.integers())
def test_many_generated_undos_survive(simulation, program, seed):
    simulation.check_undo(program, Random(seed))


def test_the_checks_fail_without_the_journal(simulation, monkeypatch):
    monkeypatch.setattr(Log, "record", lambda self, entry: None)
    with pytest.raises(Broken, match=r"outside writes repeated.*stopped at"):
        simulation.check(SMALL, Random(0), power_cuts=False, afterwards=0)


@pytest.mark.parametrize(("first", "fault"), [(0, "outside writes repeated"), (1, "files differ")])
def test_the_checks_fail_without_intent_records(simulation, monkeypatch, first, fault):
    async def begin(self):
        self.entry.attempts += 1

    monkeypatch.setattr(Attempts, "_begin", begin)
    with pytest.raises(Broken, match=f"{fault}.*stopped at"):
        simulation.check([("handler", SMALL[0][1][first:])], Random(0), power_cuts=False, again=0, afterwards=0)


def test_the_checks_fail_if_intents_are_not_synced(simulation, monkeypatch):
    commit = Log.commit
    monkeypatch.setattr(Log, "commit", lambda self, sync=False: commit(self, sync=sync and not self.state.unfinished))
    with pytest.raises(Broken, match=r"outside writes repeated.*power cut"):
        simulation.check(SMALL, Random(0), afterwards=0)


def test_the_checks_fail_if_the_store_is_never_synced(simulation, monkeypatch):
    async def sync(self): ...

    monkeypatch.setattr(Sqlite, "sync", sync)
    with pytest.raises(Broken, match="run not durable"):
        simulation.check(SMALL, Random(0), afterwards=0)


@pytest.mark.parametrize("skipped", ["files", "folders"])
def test_the_checks_fail_if_files_or_folders_are_not_synced(simulation, monkeypatch, skipped):
    fsync = os.fsync
    monkeypatch.setattr(files.os, "fsync", lambda fd: os.path.isdir(fd) == (skipped == "folders") or fsync(fd))
    with pytest.raises(Broken, match="files not durable"):
        simulation.check(SMALL, Random(0), afterwards=0)
