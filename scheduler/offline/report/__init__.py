"""The HTML report: one file that loads nothing, in which the outcome is data and never markup."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from string import Template

from scheduler.config.documents import InputError
from scheduler.offline.results import Outcome, as_json


def write_report(outcome: Outcome, path: Path) -> None:
    page, style, script = (
        files(__name__).joinpath(f"page.{each}").read_text("utf-8") for each in ("html", "css", "js")
    )
    html = Template(page).substitute(
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        data=as_json(outcome, indent=None).decode().replace("<", "\\u003c"),
    )
    try:
        path.write_text(html, "utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"--report: {path}: {error.strerror}") from None
