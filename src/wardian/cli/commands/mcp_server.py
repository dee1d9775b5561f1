"""`wardian mcp serve`: each of a client's tool calls is a run with no model. No tool here decides for the user."""

import asyncio
from importlib.metadata import version
from typing import Any

import msgspec
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from wardian.core.events import RunFinished
from wardian.core.failures import UsageError, WardianError, suggest
from wardian.core.options import Options
from wardian.core.result import Result
from wardian.core.values import encode
from wardian.runtime.runs import Runs, new_id
from wardian.tools.catalog import BUILT_IN, offers, system_prompt

_ACTING = ("execute_javascript", "execute_bash", "register_handler", "edit_handler", "manage_plugin", "manage_mcp")
_READING = ("module_info", "list_modules", "plugin_info", "list_mcp_servers", "mcp_server_info")
_ON_RUNS = {
    "run_status": "How a run stands, and its result once the user has decided. Default: the latest.",
    "cancel_run": "Give up a run that is waiting, so that others can start. Default: the latest.",
    "undo": "Put back the files that a run changed.",
}


class Service:
    """It has one session, which takes one run at a time. A client reaches no other session's runs."""

    def __init__(self, runs: Runs, session: str | None) -> None:
        self._runs, self._session = runs, session or new_id("ses")
        self._turn = asyncio.Lock()
        self._options = runs.options(Options(), "auto", needs_model=False)

    async def serve(self) -> None:
        about = "Runs JavaScript and bash in a sandbox. Each call is a recorded run, whose file changes can be undone."
        server = Server(
            "wardian", version=version("wardian"), instructions=about, on_list_tools=self._list, on_call_tool=self._call
        )
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
        async with self._turn:  # A run that the client walked out on is still recording its end.
            pass

    async def _list(self, *_: Any) -> types.ListToolsResult:
        folder = self._options.base_dir
        state = f"The file modules are on in {folder}." if folder else "The file modules need manage_plugin."
        # In the description, because many clients never show a server's instructions to their model.
        guide = f"\n{state} {offers(self._runs.settings.chosen)}\n\n{system_prompt(self._runs.app.spec)}"
        tools = [
            types.Tool(
                name=name,
                description=BUILT_IN[name].spec.description + guide * (name == "execute_javascript"),
                input_schema=BUILT_IN[name].spec.parameters,
                annotations=types.ToolAnnotations(read_only_hint=name in _READING),
            )
            for name in (*_ACTING, *_READING)
        ]
        for name, text in _ON_RUNS.items():
            schema = {
                "type": "object",
                "properties": {"run": {"type": "string"}},
                "required": ["run"] * (name == "undo"),
            }
            tools.append(types.Tool(name=name, description=text, input_schema=schema))
        return types.ListToolsResult(tools=tools)

    async def _call(self, _: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        # The SDK cancels at every await, which would keep a cancelled run from recording its end.
        task = asyncio.create_task(self._answer(params.name, params.arguments or {}))
        try:
            answer = await asyncio.shield(task)
        except WardianError as error:
            answer = {"error": str(error)}
        finally:
            task.cancel()
        text = types.TextContent(text=encode(answer).decode())
        return types.CallToolResult(content=[text], is_error=answer.get("status") != "completed")

    async def _answer(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        runs, tools = self._runs, (*_ACTING, *_READING, *_ON_RUNS)
        if name not in tools:
            raise UsageError(f"There is no tool {name!r}. {suggest(name, tools)}")
        async with self._turn:
            if name not in _ON_RUNS:
                return await self._report(await runs.call(name, arguments, f"mcp {name}", self._session))
            named = arguments.get("run")
            if name == "undo" and not named:
                raise UsageError("undo needs `run`: the run_id of the call that is to be undone.")
            info = await (runs.find(str(named)) if named else runs.latest(self._session))
            if info.session != self._session:
                raise UsageError(f"Run {named} belongs to another session. The user can reach it with `wardian runs`.")
            if name != "run_status":
                return await self._report(await (runs.undo if name == "undo" else runs.cancel)(info.id))
            result = await runs.result(info.id)
            if not info.finished and not (result.pending and result.pending.kind == "pause"):
                result = await runs.resume(self._session)
            return await self._report(result)

    async def _report(self, result: Result) -> dict[str, Any]:
        run = result.run_id
        answer: dict[str, Any] = {"error": result.error} if result.error else {}
        async for stored in self._runs.store.run_events(await self._runs.find(run)):
            if isinstance(stored.event, RunFinished) and (output := stored.event.output):
                answer |= msgspec.json.decode(output)
        if len(text := encode(answer)) > (limit := self._options.output_threshold):
            hint = "Return less: reduce it in code, or write it to a file."
            kept = {key: value for key, value in answer.items() if key in ("exitCode", "committed", "mayHaveHappened")}
            answer = {"truncated": True, "bytes": len(text), "preview": text[:limit].decode(errors="ignore")}
            answer |= {**kept, "hint": hint}
        if result.files:
            answer["files"] = result.files[:100]
        if wait := result.pending:
            decide = {"approval": f"approve {run}", "quarantine": f"resolve {run} --done (or --retry)"}.get(wait.kind)
            step = f"Only the user can decide this: ask them to run `wardian runs {decide or f'show {run}'}`."
            step = "It waits by itself." if wait.kind in ("timer", "signal") else step
            answer["pending"] = {"kind": wait.kind, "message": wait.message, **wait.detail}
            answer["nextStep"] = f"{step} Then call run_status. Until then, or cancel_run, no other call can start."
        return answer | {"run_id": run, "status": result.status}
