"""Logging, alike in every process of the service. A message about a run gives its id as `extra={"run": id}`."""

import json
import logging
import os
import sys
from datetime import UTC, datetime

_INHERITED = "_CRDGATE_LOG_FORMAT"  # for the checking process, which reads no settings


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if run := getattr(record, "run", None):
            entry["run"] = run
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def start_logging(log_format: str | None = None) -> None:
    log_format = log_format or os.environ.get(_INHERITED) or ("text" if sys.stderr.isatty() else "json")
    os.environ[_INHERITED] = log_format
    handler = logging.StreamHandler()
    is_json = log_format == "json"
    handler.setFormatter(JsonLines() if is_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for package in ("crdgate", "crdgate_service", "crdgate_workers"):
        logging.getLogger(package).setLevel(logging.INFO)
