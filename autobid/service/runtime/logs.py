"""Logging to standard error: JSON lines in production, and readable on a terminal."""

import logging
import re
import sys
import warnings

import structlog
from structlog.stdlib import ProcessorFormatter, add_logger_name
from structlog.typing import EventDict, Processor, WrappedLogger

from autobid.service.settings.schema import LoggingSettings

# Libraries put whole addresses into their error messages.
_PASSWORD_IN_ADDRESS = re.compile(r"(://[^/:@\s]*:)[^/\s]*@")
# A problem quotes the cell at fault, and a misplaced cell may hold anything.
_EMAIL = re.compile(r"[\w.+%-]{1,64}@[\w-]+(?:\.[\w-]+)+")

# What every line gets, whether it is ours or a library's.
_ANNOTATIONS: list[Processor] = [
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso", utc=True),
    # Plain tracebacks: the rich ones print local variables.
    structlog.processors.format_exc_info,
]


def configure_logging(settings: LoggingSettings) -> None:
    level = logging.getLevelNamesMapping()[settings.level.upper()]
    render = _without_passwords(_renderer(settings))
    structlog.configure(
        processors=[*_ANNOTATIONS, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    _log_libraries(render, max(level, logging.WARNING))
    warnings.showwarning = _log_warning


def without_emails(problem: str) -> str:
    return _EMAIL.sub("***@***", problem)


def _renderer(settings: LoggingSettings) -> Processor:
    on_terminal = sys.stderr.isatty()
    if settings.format == "console" or (settings.format == "auto" and on_terminal):
        return structlog.dev.ConsoleRenderer(colors=on_terminal)
    return structlog.processors.JSONRenderer()


def _without_passwords(render: Processor) -> Processor:
    def render_safely(logger: WrappedLogger, name: str, event: EventDict) -> str:
        if "problem" in event:
            event["problem"] = without_emails(str(event["problem"]))
        line = str(render(logger, name, event))
        return _PASSWORD_IN_ADDRESS.sub(r"\1***@", line)

    return render_safely


def _log_libraries(render: Processor, level: int) -> None:
    """They use the standard `logging`, and their lines must look like ours."""
    formatter = ProcessorFormatter(
        foreign_pre_chain=[add_logger_name, *_ANNOTATIONS],
        processors=[ProcessorFormatter.remove_processors_meta, render],
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=level, force=True)


def _log_warning(message: Warning | str, *_: object, **__: object) -> None:
    structlog.get_logger().warning(str(message))
