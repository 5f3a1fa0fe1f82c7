"""Logging for every server process: one line a record on stderr, as text or JSON."""

import json
import logging
from datetime import UTC, datetime
from pathlib import Path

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


def configure(*, file: Path | None = None) -> None:
    """Call once as a process starts. A child needs no `file`: the supervisor has pointed its stderr at one."""
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if file:
        handlers[0].setLevel(logging.WARNING)
        handlers.append(logging.FileHandler(file))
    text = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    for handler in handlers:
        handler.setFormatter(JsonFormatter() if settings().log_format == "json" else text)
    logging.basicConfig(level=settings().log_level.upper(), handlers=handlers, force=True)
    logging.captureWarnings(True)


def tell(message: str) -> None:
    """A warning that reaches the terminal and the log at any `log_level`."""
    logger = logging.getLogger("server")
    logger.setLevel(logging.WARNING)
    logger.warning(message)
