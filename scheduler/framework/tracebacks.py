"""Words an exception for the author of the plugin that raised it."""

import sys
from traceback import walk_tb


def blame(error: BaseException, module: str) -> str:
    """The exception, after the last file and line that it passed through in a module or its package."""
    package = module.partition(".")[0]
    places = [
        f"{frame.f_code.co_filename}:{line}: "
        for frame, line in walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] == package
    ]
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename and not places:
        places, text = [f"{error.filename}:{error.lineno or 1}: "], error.msg
    file = getattr(sys.modules.get(module), "__file__", None)
    place = places[-1] if places else f"{file}: " if file else ""
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    return f"{place}{type(error).__name__}{': ' if text else ''}{text}{notes}"
