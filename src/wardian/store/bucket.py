"""Objects in S3-compatible storage, by URL. The endpoint and the keys come from the usual AWS_* variables."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta

from wardian.core.failures import StoreError, UsageError, needs_extra
from wardian.store.stalls import Denied

try:
    from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
    from obstore.store import S3Store
except ImportError:
    raise UsageError(needs_extra("Keeping blobs in a bucket", "postgres")) from None

RETRY_SECONDS = 60.0
AT_ONCE = 8


class Buckets:
    def __init__(self) -> None:
        self._open: dict[str, S3Store] = {}

    def open(self, folder: str) -> S3Store:
        if folder not in self._open:
            if not re.fullmatch(r"s3://[\w.-]+(/[\w.-]+)*", folder, re.ASCII):
                raise UsageError("WARDIAN_BLOBS must be like s3://BUCKET/FOLDER. Keys go in the AWS_* variables.")
            plain = any(
                value.startswith("http:") for key, value in os.environ.items() if key.startswith("AWS_ENDPOINT")
            )
            try:
                self._open[folder] = S3Store.from_url(
                    folder,
                    client_options={"allow_http": plain, "timeout": timedelta(minutes=5)},
                    retry_config={"retry_timeout": timedelta(seconds=RETRY_SECONDS)},
                )
            except (BaseError, ValueError) as error:
                raise self._explain(folder, error) from None
        return self._open[folder]

    def _explain(self, folder: str, error: Exception) -> StoreError:
        reason = " ".join(str(error).partition("\n\nDebug source")[0].split())
        if code := re.search("<Code>(.*?)</Code>", reason):  # The rest of the reply may quote the request's token.
            reason = code[1]
        kind = (
            Denied
            if isinstance(error, PermissionDeniedError | UnauthenticatedError | FileNotFoundError)
            else StoreError
        )
        return kind(f"The bucket {folder} cannot be used: {reason[:300]}. Check it and the AWS_* variables.")

    async def _each(self, urls: Iterable[str], act: Callable[[S3Store, str, str], Awaitable[object]]) -> None:
        pending, errors = iter(urls), []

        async def work() -> None:
            for url in pending:
                folder, _, key = url.rpartition("/")
                try:
                    await act(self.open(folder), key, url)
                except (BaseError, OSError) as error:
                    errors.append(self._explain(folder, error))
                    return

        await asyncio.gather(*(work() for _ in range(AT_ONCE)))
        if errors:
            raise errors[0]

    async def put(self, objects: dict[str, bytes]) -> None:
        """In one piece each, since the parts of an upload that was cut off would stay for ever."""
        await self._each(objects, lambda store, key, url: store.put_async(key, objects[url], use_multipart=False))

    async def delete(self, urls: list[str]) -> None:
        await self._each(urls, lambda store, key, _: store.delete_async(key))

    async def get(self, url: str) -> bytes | None:
        folder, _, key = url.rpartition("/")
        try:
            return bytes(await (await self.open(folder).get_async(key)).bytes_async())
        except FileNotFoundError:
            return None
        except (BaseError, OSError) as error:
            raise self._explain(folder, error) from None
