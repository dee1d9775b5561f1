"""Both caches, around a run's model requests."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import astuple

from wardian.cache.caches import Caches
from wardian.cache.policy import Policies
from wardian.cache.stores import Key
from wardian.cache.work import WorkCache, hit_on
from wardian.core.compaction import CHARS_PER_TOKEN
from wardian.core.events import PrefixReused, Served
from wardian.core.failures import Failure
from wardian.core.messages import ToolSpec
from wardian.core.recovery import RETRYABLE
from wardian.core.values import encode, well_formed
from wardian.models.model import Model, OnDelta, Prompt, Reply
from wardian.models.serving import ServingCache, place_of
from wardian.store.log import Log

Front = tuple[str, tuple[ToolSpec, ...]]
MOST_HINTED_MS = 30_000


class Caching:
    def __init__(self, log: Log, caches: Caches, config: Mapping[str, Any]) -> None:
        assert log.state.run
        self._log, self._run = log, log.state.run
        policies: Policies = config["caches"]
        policy, refused = policies.serving, log.state.options.no_cache
        on = "off" not in (policy.store, policy.mode)
        self._passed: Served = "bypass" if on else ""
        serves = on and not (refused and policy.respect_no_cache)
        self._serving = ServingCache(caches.guard(policy), policy, log.session) if serves else None
        work = caches.work(config, log.state.user, log.session, self._run.id)
        self._work = work if isinstance(work, WorkCache) and not refused else None
        self._hinted = False

    async def front(self, build: Callable[[bytes], Front], inputs: bytes) -> Front:
        """The system prompt and the listed tools, which must follow from `inputs` alone.

        Only a new process is slow to build them, so a store that ends with the process is no help.
        """
        work = self._work
        if not work or work.policy.store == "memory":
            return build(inputs)

        async def produce() -> bytes:
            return encode(build(inputs))

        most = work.policy.prompt_budget_tokens * CHARS_PER_TOKEN
        data, hit = await work.reuse("prompt_prefix", inputs, produce, lambda data: len(data) <= most)
        if hit:
            self._log.append(PrefixReused(*astuple(hit)))
        return msgspec.json.decode(data, type=Front)

    async def reply(self, model: Model, prompt: Prompt, on_delta: OnDelta) -> tuple[Reply, Served]:
        try:
            if self._serving:
                outcome = await self._serving.reply(model, prompt, on_delta)
            else:
                outcome = await model.reply(prompt, on_delta), self._passed
        except Failure as failure:
            await self._hint(failure)
            raise
        if self._run.trouble and outcome[1] != "hit":
            await self._learn()
        self._hinted = False
        return outcome

    def _fingerprint(self, work: WorkCache, category: str, message: str) -> Key:
        model = self._run.model
        plain = re.sub(r"\w*\d\w*", "", well_formed(message))  # Without times, counts and request ids.
        return work.key("recovery", (model, place_of(model), category, plain))

    async def _hint(self, failure: Failure) -> None:
        """Wait as long as this failure took to pass last time, and spare the requests that failed in between."""
        if self._work and failure.category in RETRYABLE and not (self._run.trouble or failure.retry_after):
            key = self._fingerprint(self._work, failure.category, str(failure))
            if block := await self._work.get(key, int):
                failure.retry_after, self._hinted = block.value / 1000, True
                self._log.append(hit_on(key, block))

    async def _learn(self) -> None:
        """Not from a wait that was itself hinted: the hint could then only grow."""
        trouble = self._run.trouble
        if self._work and trouble and trouble.attempts > 1 and not self._hinted:
            waited = trouble.last.retry_at - trouble.since
            if 0 < waited <= MOST_HINTED_MS:
                await self._work.put(
                    self._fingerprint(self._work, trouble.last.category, trouble.last.message), waited, 0
                )
