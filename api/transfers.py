"""Files on their way in and out."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, BinaryIO
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import StreamingResponse

from api import idempotency
from models.tables.files import File
from services import files
from services.caller import Caller
from services.errors import Invalid
from services.importing import uploads

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
RAW_BODY = {"requestBody": {"required": True, "content": _FILE}}


@asynccontextmanager
async def received(caller: Caller, request: Request) -> AsyncIterator[BinaryIO]:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise Invalid("Send the file itself as the body, not as a form (with curl, use --data-binary).")
    await caller.db.commit()  # A slow upload must not hold a connection.
    async with uploads.spooled(request.stream(), int(request.headers.get("content-length", 0))) as file:
        if idempotency.HEADER in request.headers:
            await idempotency.claim(caller, request, await asyncio.to_thread(_digest, file))
        yield file


def _digest(file: Any) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


def download(file: File) -> StreamingResponse:
    """Always as bytes to save: a browser must never run an upload as a page or a script of ours."""
    headers = {
        "Content-Length": str(file.size),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.filename, safe='')}",
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return StreamingResponse(files.read_chunks(file), media_type="application/octet-stream", headers=headers)
