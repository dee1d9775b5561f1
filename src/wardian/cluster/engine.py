"""The connection to Temporal."""

import asyncio
import re
from dataclasses import dataclass
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, GetSystemInfoRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError

from wardian.cluster.workflow import Session
from wardian.core.failures import UsageError
from wardian.core.state import State
from wardian.runtime.settings import Settings
from wardian.runtime.users import workspace_of
from wardian.store.location import Url
from wardian.store.store import LEASE_SECONDS, Store, now_ms

OLDEST = (1, 25)
PATIENCE_SECONDS = 10
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):\d{1,5}")
_NAME = """
    INSERT INTO chores VALUES ('join a cluster', ?)
    ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING done_at
"""


@dataclass(frozen=True)
class Engine:
    """`queue` belongs to one store, so several can share a namespace."""

    client: Client
    queue: str
    lease: float

    def workflow_of(self, session: str) -> str:
        """An id that a user chose may be too long for Temporal, so it is hashed."""
        return f"{self.queue}/{workspace_of(session, State())}"

    async def wake(self, session: str) -> None:
        """Signal its workflow, and start one if none is open. Raises `RPCError`."""
        await self.client.start_workflow(
            Session.run,
            args=[session, self.lease, 0.0],
            id=self.workflow_of(session),
            task_queue=self.queue,
            start_signal="wake",
            rpc_timeout=timedelta(seconds=PATIENCE_SECONDS),
        )


async def connect(settings: Settings, store: Store) -> Engine:
    address = settings["temporal"]
    if not _ADDRESS.fullmatch(address or ""):  # It is not repeated, since it might hold a password.
        raise UsageError("Set WARDIAN_TEMPORAL or --temporal to Temporal's HOST:PORT. A key goes in TEMPORAL_API_KEY.")
    if not isinstance(settings.store, Url):
        raise UsageError("Servers and workers share one store. Set WARDIAN_STORE to postgresql://….")
    client = await _client(address)
    ((joined,),) = await store.db.rows(_NAME, now_ms())
    return Engine(client, f"wardian-{joined:x}", settings["lease_seconds"] or LEASE_SECONDS)


async def _client(address: str) -> Client:
    """The namespace, TLS and key come from TEMPORAL_* and `temporal.toml`, as for Temporal's own clients."""
    try:
        config = ClientConfig.load_client_connect_config()
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}. Check TEMPORAL_TLS_*.") from None
    except RuntimeError:  # Its message would quote the file, with any key in it.
        raise UsageError("Temporal's settings are not valid. Check TEMPORAL_*, and temporal.toml.") from None
    config["target_host"] = address
    quiet = Runtime(telemetry=TelemetryConfig(logging=LoggingConfig("ERROR")))  # It warns at every heartbeat missed.
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            client = await Client.connect(**config, runtime=quiet)
            release = (await client.workflow_service.get_system_info(GetSystemInfoRequest())).server_version
            await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        reason = (re.findall(r'message: "([^"]+)"', str(error)) or [str(error) or "it does not answer"])[-1]
        for secret in filter(None, [config.get("api_key"), *config.get("rpc_metadata", {}).values()]):
            reason = reason.replace(secret, "***")
        remedy = "Check WARDIAN_TEMPORAL, TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS_*"
        raise UsageError(f"Cannot use Temporal at {address}: {reason.rstrip('.')}. {remedy}.") from None
    if (found := re.match(r"(\d+)\.(\d+)", release)) and tuple(map(int, found.groups())) < OLDEST:
        raise UsageError(f"Temporal at {address} is release {release}. Use {OLDEST[0]}.{OLDEST[1]} or later.")
    return client
