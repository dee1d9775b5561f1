"""Times a large workbook through `wardian exec`, start to finish, beside a plain XlsxWriter script.

Usage: python benchmarks/workbooks.py [ROWS]...
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

TARGET, TARGET_ROWS, ROUNDS = 1.5, 50_000, 3

HANDLER = """
import { createWorkbook, exportToFile } from "ha:xlsx";
import { writeFileBinary } from "host:fs-write";
export default function ({ count, formulas }) {
  const book = createWorkbook();
  const rows = Array.from({ length: count }, (_, n) => [
    n, `Customer ${n}`, `Region ${n % 7}`, n * 0.37, n % 100, (n * 7919) % 10007, n / 3, `SKU-${n % 500}`, n % 2 === 0,
    formulas ? { formula: `D${n + 1}*E${n + 1}` } : n * 2,
  ]);
  book.addSheet("Data").addData(rows);
  return exportToFile(book, "ours.xlsx", writeFileBinary);
}"""

PLAIN = """
import sys, xlsxwriter
count, formulas = map(int, sys.argv[1:])
with xlsxwriter.Workbook("plain.xlsx") as book:
    sheet = book.add_worksheet("Data")
    for n in range(count):
        sheet.write_row(n, 0, [
            n, f"Customer {n}", f"Region {n % 7}", n * 0.37, n % 100, n * 7919 % 10007, n / 3, f"SKU-{n % 500}",
            n % 2 == 0, f"=D{n + 1}*E{n + 1}" if formulas else n * 2,
        ])
"""


def measure(command: list[str], folder: str) -> tuple[float, float, float]:
    """Wall seconds, and the CPU seconds and peak megabytes of all its processes, sampled."""
    started, cpu, peak = time.perf_counter(), dict[int, float](), 0
    environment = os.environ | {"WARDIAN_HOME": f"{folder}/home"}
    process = psutil.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
            cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.stderr.read().decode())
    return time.perf_counter() - started, sum(cpu.values()), peak / 1e6


def main() -> None:
    wardian, missed = str(Path(sys.executable).with_name("wardian")), False
    print("   rows  formulas |  wall s  plain  ratio |  CPU s  plain  ratio |  MB  plain")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "handler.js").write_text(HANDLER)
        Path(folder, "out").mkdir()
        for count in map(int, sys.argv[1:] or (25_000, TARGET_ROWS, 100_000)):
            for formulas in 0, 1:
                event = json.dumps({"count": count, "formulas": formulas})
                commands = (
                    [wardian, "exec", "handler.js", "--base-dir", "out", "--event", event],
                    [sys.executable, "-c", PLAIN, str(count), str(formulas)],
                )
                repeats = ROUNDS if count == TARGET_ROWS else 1
                rounds = [[measure(command, folder) for command in commands] for _ in range(repeats)]
                ours, plain = ([min(each[side][at] for each in rounds) for at in range(3)] for side in (0, 1))
                times = [f"{ours[at]:6.2f} {plain[at]:6.2f} {ours[at] / plain[at]:6.2f}" for at in (0, 1)]
                print(f"{count:7} {count * formulas:9} |  {times[0]} | {times[1]} | {ours[2]:4.0f} {plain[2]:5.0f}")
                missed |= count == TARGET_ROWS and ours[0] > TARGET * plain[0]
    if missed:
        sys.exit(f"Missed: {TARGET_ROWS:,} rows should take at most {TARGET} times the plain script's time.")


if __name__ == "__main__":
    main()
