"""structlog on standard error: JSON lines, or readable ones on a terminal."""

import logging
import sys

import structlog
from pydantic_core import to_json
from structlog.typing import Processor


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        structlog.get_logger().log(level, "Message from a library", logger=record.name, message=record.getMessage())


def configure_logs(level: str) -> None:
    readable = sys.stderr.isatty()
    renderers: list[Processor]
    if readable:
        # Values are quoted, and tracebacks show no local variables: those would include credentials.
        plain = structlog.dev.plain_traceback
        renderers = [structlog.dev.ConsoleRenderer(repr_native_str=True, exception_formatter=plain, sort_keys=False)]
    else:
        renderers = [structlog.processors.format_exc_info, lambda _, __, event: to_json(event, fallback=str)]
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso"), *renderers],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=(
            structlog.WriteLoggerFactory(sys.stderr) if readable else structlog.BytesLoggerFactory(sys.stderr.buffer)
        ),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Forward()], force=True)
    # kopf logs a line for each pod, and quotes failed requests whole. Berth reports kopf's failures itself.
    logging.getLogger("kopf").setLevel(logging.CRITICAL)
