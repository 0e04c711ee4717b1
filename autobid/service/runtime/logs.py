"""Logging to standard error: JSON lines in production, and readable on a terminal."""

import logging
import re
import sys
import warnings

import structlog
from structlog.typing import Processor, WrappedLogger

from autobid.service.settings.schema import LoggingSettings

# Libraries put whole addresses into their error messages.
_PASSWORD_IN_ADDRESS = re.compile(r"(://[^/:@\s]*:)[^/\s]*@")


def configure_logging(settings: LoggingSettings) -> None:
    readable = settings.format == "console" or (
        settings.format == "auto" and sys.stderr.isatty()
    )
    render = (
        structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
        if readable
        else structlog.processors.JSONRenderer()
    )

    def render_without_secrets(
        logger: WrappedLogger, name: str, event: structlog.typing.EventDict
    ) -> str:
        return _PASSWORD_IN_ADDRESS.sub(r"\1***@", str(render(logger, name, event)))

    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,  # plain tracebacks: the rich ones print local variables
    ]
    level = logging.getLevelNamesMapping()[settings.level.upper()]
    structlog.configure(
        processors=[*shared, render_without_secrets],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    libraries = logging.StreamHandler(sys.stderr)
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *shared],
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                render_without_secrets,
            ],
        )
    )
    logging.basicConfig(
        handlers=[libraries], level=max(level, logging.WARNING), force=True
    )
    warnings.showwarning = lambda message, *_, **__: structlog.get_logger().warning(
        str(message)
    )
