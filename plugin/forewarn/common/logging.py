"""JSON Lines logging that omits tokens and student data."""

import json
import logging
import re
import traceback
from datetime import UTC, datetime

from forewarn.errors import ForewarnError

# Server messages can quote a request URL. Matches long path segments and query strings, which can hold tokens.
_SECRET_PATTERN = re.compile(r"(?<=/)[\w-]{32,}|(?<=\?)\S+")


class JsonLinesFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": _SECRET_PATTERN.sub("...", record.getMessage()),
        }
        if error := record.exc_info and record.exc_info[1]:
            # A library's exception message can quote its input, so only the type and stack frames are logged.
            entry["error"] = str(error) if isinstance(error, ForewarnError) else type(error).__name__
            entry["at"] = _format_stack_frames(error)
        return json.dumps(entry, ensure_ascii=False)


def configure_logging(app_level: str = "INFO") -> None:
    """Disables access logs, because panel URLs contain session tokens."""
    logging.basicConfig(level=logging.WARNING)
    install_json_formatter("root")
    logging.getLogger("forewarn").setLevel(app_level)
    for name in ("werkzeug", "apscheduler.scheduler"):  # access log; skipped runs during a long job
        logging.getLogger(name).setLevel(logging.ERROR)


def install_json_formatter(logger_name: str) -> None:
    for handler in logging.getLogger(logger_name).handlers:
        handler.setFormatter(JsonLinesFormatter())


def _format_stack_frames(error: BaseException) -> list[str]:
    frames = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)]
    # A worker process returns its traceback as text.
    remote_traceback = str(getattr(error.__cause__, "tb", ""))
    remote_frames = re.findall(r'^  File "(.+)", line (\d+), in (\S+)$', remote_traceback, re.MULTILINE)
    return frames + [f"{file}:{number} {function}" for file, number, function in remote_frames]
