import signal

import pytest

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]

BATCH, ROUNDS = 40, 3
APPEND = """
import { appendFile } from "host:fs-write";
export function handler(event) { appendFile("lines.txt", event.line + "\\n"); }
"""


def orders_of(session):
    return [f"{session}.{n}" for n in range(ROUNDS)]


def script(fault, number):
    """A batch sets off together, and none of it can finish before its fault has struck.

    The first run is then just past a write, and the second just short of one.
    """
    for n, order in enumerate(orders_of(f"{fault}-{number}")):
        held = {(0, 0): {"gate": fault}, (1, 0): {"before": fault}}.get((number, n), {})
        pace = {"think": number % 5 / 10} | ({} if n else {"gate": f"start-{fault}"})
        yield {"tool": "execute_javascript", "arguments": {"code": APPEND, "event": {"line": order}}, **pace}
        yield {"tool": "charge", "arguments": {"order": order, **held}}
    yield {"say": "done", "gate": fault}


def test_no_fault_loses_a_run_or_repeats_a_write(cluster, cli):
    cluster.workers(3)
    server, runs = cluster.server(), {}

    def post(fault, numbers):
        runs.update({f"{fault}-{n}": server.start(f"{fault}-{n}", *script(fault, n)) for n in numbers})

    def begin(fault, count=BATCH):
        """Returns, in the thick of the batch's writes, the workers of its first two runs."""
        post(fault, range(count))
        cluster.open(f"start-{fault}")
        holders = cluster.author("ledger", f"{fault}-0.0"), cluster.author("begun", f"{fault}-1.0")
        cluster.eventually(
            lambda: sum(order.startswith(f"{fault}-") for order, _ in cluster.book("ledger")) > count / 2
        )
        return holders

    for which, fault in enumerate(["kill", "kill_again"]):
        begin(fault)[which].kill()
        cluster.open(fault)
        cluster.workers(1)

    frozen = begin("freeze")[1]
    frozen.send(signal.SIGSTOP)
    cluster.open("freeze")
    cluster.eventually(lambda: server.run(runs["freeze-1"])["quarantined"])
    cluster.eventually(lambda: not cluster.sql(f"SELECT 1 FROM sessions WHERE owner LIKE '{frozen.pid}-%'"))
    frozen.send(signal.SIGCONT)
    frozen.hear("Another process has taken over session freeze-1\\.\n")

    begin("postgres")
    cluster.postgres.restart()
    cluster.open("postgres")

    begin("temporal", BATCH // 2)
    cluster.temporal.stop()
    try:
        post("temporal", range(BATCH // 2, BATCH))
    finally:
        cluster.temporal.start()
    cluster.open("temporal")

    resolved = {}

    def settle():
        for run in server.ask("GET", "/runtime/runs?status=quarantined&limit=200"):
            if (seen := (run["id"], run["updatedAt"])) in resolved:
                continue
            (order,) = [order for order in orders_of(run["sessionId"]) if order in str(run["pending"])]
            outcome = "done" if order in dict(cluster.book("ledger")) else "retry"
            body = {"outcome": outcome, "subjectHash": run["pending"]["subjectHash"]}
            server.ask("POST", f"/runtime/runs/{run['id']}/resolve", body)
            resolved[seen] = order, outcome
        return cluster.sql("SELECT count(*) FROM runs WHERE status IN ('completed', 'failed', 'cancelled')") == [(200,)]

    cluster.eventually(settle, 400)
    print(f"{len(resolved)} quarantines: {sorted(resolved.values())}")
    assert sorted(cluster.sql("SELECT id, status FROM runs")) == sorted((run, "completed") for run in runs.values())
    assert sorted(order for order, _ in cluster.book("ledger")) == sorted(o for s in runs for o in orders_of(s))
    for session in runs:
        file = server.http.get(f"/runtime/sessions/{session}/files/lines.txt")
        assert file.text.split() == orders_of(session)
    assert {("kill-0.0", "done"), ("kill_again-1.0", "retry")} <= set(resolved.values())
    assert len({pid for _, pid in cluster.book("ledger")}) >= 4
    assert sum(node.process.poll() is None for node in cluster.nodes) == 4
    assert not [node.output for node in cluster.nodes if "--resume" in node.said]
    cli("store", "verify")
