"""An uploaded file, kept on disk while it is read."""

import asyncio
import tempfile
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import BinaryIO

from services.importing import limits


@asynccontextmanager
async def spooled(body: AsyncIterable[bytes], stated_size: int) -> AsyncIterator[BinaryIO]:
    """A file that states too large a size is refused before any of it is received."""
    limits.check_file_size(stated_size)
    with tempfile.TemporaryFile() as file:
        async for chunk in body:
            limits.check_file_size(file.tell() + len(chunk))
            await asyncio.to_thread(file.write, chunk)
        yield file
