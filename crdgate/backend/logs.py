"""Logging, alike in every process of the service. A message about a run gives its id as `extra={"run": id}`."""

import json
import logging
import os
import sys
from datetime import UTC, datetime

from crdgate.core.masking import mask

_INHERITED = "_CRDGATE_LOG_FORMAT"  # for the checking process, which reads no settings


class Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _masked(record, super().format(record))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _masked(record, record.getMessage()),
        }
        if run := getattr(record, "run", None):
            entry["run"] = run
        if record.exc_info:
            entry["exception"] = mask(self.formatException(record.exc_info))
        return json.dumps(entry)


def _masked(record: logging.LogRecord, text: str) -> str:
    """The sign-in link is the one credential that is logged on purpose, with `extra={"unmasked": True}`."""
    return text if getattr(record, "unmasked", False) else mask(text)


def start_logging(log_format: str | None = None) -> None:
    log_format = log_format or os.environ.get(_INHERITED) or ("text" if sys.stderr.isatty() else "json")
    os.environ[_INHERITED] = log_format
    handler = logging.StreamHandler()
    is_json = log_format == "json"
    handler.setFormatter(JsonLines() if is_json else Text("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for package in ("crdgate", "crdgate_service", "crdgate_workers"):
        logging.getLogger(package).setLevel(logging.INFO)
