"""Reading a document in a process of its own, where a file that hangs or crashes a library can harm nothing else."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path, PurePath
from typing import BinaryIO

from scoring.documents.excerpts import Section
from services.core.errors import Invalid, TooLarge

MOST_BYTES, MOST_MARKUP_BYTES, MOST_MEMORY_BYTES = 50 * 2**20, 20 * 2**20, 2**30
MOST_CHARACTERS, MOST_PAGES, SECONDS = 2_000_000, 2000, 60
FORMATS = {
    ".pdf": "PDF",
    ".docx": "Word",
    ".md": "Markdown",
    ".markdown": "Markdown",
    ".html": "HTML",
    ".htm": "HTML",
    ".txt": "text",
}
_SERVER_FOLDER = Path(__file__).parents[2]
log = logging.getLogger(__name__)


def _format_of(filename: str, size: int) -> str:
    """Refuses what needs no reading to refuse."""
    form = FORMATS.get(PurePath(filename).suffix.lower())
    if form is None:
        raise Invalid(f"{filename} cannot be read. Save it as one of these: {', '.join(FORMATS)}.")
    if size > MOST_BYTES:
        raise TooLarge(f"{filename} is larger than {MOST_BYTES // 2**20} MB. Split it into several files.")
    return form


def read(file: BinaryIO, filename: str) -> list[Section]:
    """Blocks for up to `SECONDS`. `file` is a real file, which the other process reads for itself."""
    form = _format_of(filename, size := file.seek(0, 2))
    if not size:
        raise Invalid(f"{filename} is empty.")
    file.seek(0)
    command = [sys.executable, "-P", "-m", "services.documents.formats", form]
    path = os.pathsep.join(filter(None, [str(_SERVER_FOLDER), os.environ.get("PYTHONPATH")]))
    try:
        done = subprocess.run(
            command, stdin=file, capture_output=True, env=os.environ | {"PYTHONPATH": path}, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Invalid(f"{filename} took more than {SECONDS} seconds to read. Split it into several files.") from None
    if done.returncode:
        log.warning("A reader of %s ended with %d: %r", form, done.returncode, done.stderr.splitlines()[-1:])
        raise Invalid(
            f"{filename} cannot be read as {form}: it is damaged, too complex or of another format. Save it again."
        )
    found = json.loads(done.stdout)
    if "problem" in found:
        raise Invalid(f"{filename} cannot be used. {found['problem']}")
    return [Section(*each) for each in found["sections"]]
