"""Logging for every server process: one line a record on stderr, as text or JSON."""

import json
import logging
from datetime import UTC, datetime

from runtime.settings import settings

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        entry |= {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def formatter() -> logging.Formatter:
    if settings().log_format == "json":
        return JsonFormatter()
    return logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")


def configure() -> None:
    """Call once as a process starts. The supervisor decides which file its stderr is."""
    handler = logging.StreamHandler()
    handler.setFormatter(formatter())
    logging.basicConfig(level=settings().log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
