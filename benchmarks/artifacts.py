"""What keeping versions adds to a write: CPU of the host process, beside the same writes with no versions kept."""

import os
import tempfile
import time
from contextlib import nullcontext
from unittest.mock import patch

from wardian import Agent
from wardian.gate.versions import Versions

CASES = {
    "250 small files": 'for (let i = 0; i < 250; i++) writeFile("f" + i, "row " + i)',
    "250 appends": 'for (let i = 0; i < 250; i++) appendFile("log", String(i).padEnd(1000))',
    "1,000 appends": 'for (let i = 0; i < 1000; i++) appendFile("log", String(i).padEnd(1000))',
    "10 files of 2 MB": 'for (let i = 0; i < 10; i++) writeFile("f" + i, String(i).repeat(2e6))',
}


def cost(body: str, way: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WARDIAN_HOME"] = f"{folder}/home"
        where = {"workspace": "w"} if way == "workspace" else {"base_dir": f"{folder}/base"}
        agent = Agent(sandbox="process", host_timeout=600_000, **where)
        agent.execute("export default () => 1")
        code = f'import {{ writeFile, appendFile }} from "host:fs-write"; export default () => {{ {body} }}'
        with patch.object(Versions, "made_on_disk", _nothing) if way == "none" else nullcontext():
            began = time.process_time()
            result = agent.execute(code)
            spent = time.process_time() - began
        assert result.files, result
        return spent


async def _nothing(*_: object) -> None:
    pass


if __name__ == "__main__":
    for name, body in CASES.items():
        none, folder, workspace = (min(cost(body, way) for _ in range(2)) for way in ("none", "folder", "workspace"))
        print(f"{name}: {none * 1000:.0f} ms with none; folder {folder / none:.2f}x, workspace {workspace / none:.2f}x")
