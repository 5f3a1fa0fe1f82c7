"""`context.memory` and `context.files`, both served by the run's gateway."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from shipworthy.client.transport import Transport, path
from shipworthy.errors import ApiError, ShipworthyError
from shipworthy.sdk.outputs import jsonable


def _transport(gateway: Mapping[str, str]) -> Transport:
    return Transport(gateway["url"].removesuffix("/api/v1/gateway"), gateway["token"])


class Memory(MutableMapping[str, Any]):
    """JSON values by key. A value is read as a copy: after changing it, assign it again."""

    def __init__(self, gateway: Mapping[str, str]) -> None:
        self._http = _transport(gateway)

    def __getitem__(self, key: str) -> Any:
        try:
            return self._http.request("GET", path("gateway", "memory", key))["value"]
        except ApiError as error:
            if error.status == 404:
                raise KeyError(key) from None
            raise

    def __setitem__(self, key: str, value: Any) -> None:
        plain = json.loads(json.dumps(value, default=jsonable))
        self._http.request("PUT", path("gateway", "memory", key), {"value": plain})

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._http.request("DELETE", path("gateway", "memory", key), safe=True)

    def __iter__(self) -> Iterator[str]:
        return (entry["key"] for entry in self._http.pages("/gateway/memory"))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Files:
    def __init__(self, gateway: Mapping[str, str] | None) -> None:
        if gateway is None:
            raise ShipworthyError("Files come through the gateway, and only a run that Shipworthy started has one.")
        self._http = _transport(gateway)

    def read(self, file_id: str) -> bytes:
        with self._http.open("GET", path("gateway", "files", file_id)) as response:
            return response.read()

    def save(self, file_id: str, target: str | os.PathLike[str]) -> None:
        """Write it to disk without holding it in memory."""
        self._http.download(path("gateway", "files", file_id), target)
