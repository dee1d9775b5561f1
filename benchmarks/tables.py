"""`readTable` through a real handler, beside `csv.DictReader` on the same file.

    python benchmarks/tables.py [ROWS]

Times are CPU milliseconds of this process and all its children, the median of several runs.
"""

import csv
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

import psutil

from wardian import Agent

TARGET = 4
HANDLER = 'import { readTable } from "host:fs-read"; export default (path) => readTable(path).length'


def cpu_ms() -> float:
    """Children that have ended count too, through their parents' totals."""
    seconds = time.process_time() + sum(os.times()[2:4])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:4])
    return 1000 * seconds


def measure(work: Callable[[], object], repeats: int = 1) -> float:
    began = cpu_ms()
    for _ in range(repeats):
        work()
    return (cpu_ms() - began) / repeats


def write(path: Path, count: int, style: str) -> str:
    """Returns the delimiter. Ids, amounts and times hardly repeat, so little work can be shared between rows."""
    draw = random.Random(count)
    delimiter = ";" if style == "european" else ","
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["id", "when", "customer", "region", "units", "amount"])
        for number in range(count):
            when = datetime(2020, 1, 1) + timedelta(seconds=draw.randrange(10**8))
            amount = draw.uniform(-500, 90_000)
            day, money = {
                "clean": (f"{when:%Y-%m-%d}", f"{amount:.2f}"),
                "timestamps": (f"{when}", f"{amount:.2f}"),
                "european": (f"{when:%d.%m.%Y}", f"{amount:_.2f} €".replace(".", ",").replace("_", ".")),
                "american": (f"{when:%m/%d/%Y %I:%M %p}", f"${amount:,.2f}"),
            }[style]
            region = draw.choice(["North", "South", "East", "West"])
            units = draw.randrange(100) or ""
            writer.writerow([number, day, f"Customer {draw.randrange(5000)}", region, units, money])
    return delimiter


def compare(agent: Agent, path: Path, count: int, style: str) -> None:
    delimiter = write(path, count, style)

    def ours() -> None:
        result = agent.execute(HANDLER, path.name)
        assert result.output == count, result.error

    def peer() -> None:
        with path.open(newline="", encoding="utf-8") as file:
            assert len(list(csv.DictReader(file, delimiter=delimiter))) == count

    if count < 1000:
        agent.execute("export default () => 0")
        print(f"{count} rows, starting the reader: {measure(ours):.0f} ms; warm: {measure(ours, 50):.1f} ms a run")
        return
    mine, theirs = map(median, zip(*((measure(ours), measure(peer)) for _ in range(5)), strict=True))
    verdict = f"{mine / theirs:.1f}x, {'within' if mine <= theirs * TARGET else 'OVER'} the target of {TARGET}x"
    print(f"{count:,} rows, {style}: {mine:.0f} ms, DictReader {theirs:.0f} ms: {verdict}")


def main() -> None:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as base:
        os.environ |= {"WARDIAN_HOME": home, "WARDIAN_SANDBOX": "process", "WARDIAN_WORKCACHE": "off"}
        agent = Agent(base_dir=base)
        compare(agent, Path(base, "small.csv"), 10, "clean")
        for style in ("clean", "timestamps", "european", "american"):
            compare(agent, Path(base, "large.csv"), int(sys.argv[1]) if sys.argv[1:] else 100_000, style)


if __name__ == "__main__":
    main()
