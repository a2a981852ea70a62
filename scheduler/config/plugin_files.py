"""Imports the files that `--plugin` names, each as a module of its own that no other can import or shadow."""

import inspect
import json
import sys
from itertools import count
from pathlib import Path
from types import ModuleType

from scheduler.config.documents import InputError
from scheduler.config.reading import read_file
from scheduler.framework import Plugin, blame, plugin_class

_module_numbers = count(1)


def plugins_in(path: Path) -> list[type[Plugin]]:
    """Those that the file defines, in order, bar private names and abstract bases. Raises InputError."""
    module = _import(path)
    public = (plugin_class(value) for name, value in vars(module).items() if not name.startswith("_"))
    own = [plugin for plugin in dict.fromkeys(public) if plugin and plugin.__module__ == module.__name__]
    if not own:
        raise InputError(
            f"{path}: defines no plugin; mark a function with @node_filter or @node_score, "
            "or subclass one of the extension points of scheduler.framework"
        )
    return [plugin for plugin in own if not (inspect.isabstract(plugin) and plugin.__subclasses__())]


def _import(path: Path) -> ModuleType:
    data = read_file(path)
    module = ModuleType(f"berth_plugin_file_{next(_module_numbers)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # pydantic and dataclasses look a class's module up there
    try:
        # Python's own reader knows byte-order marks and coding comments, but not PowerShell's UTF-16.
        encoding = json.detect_encoding(data)
        source = data if encoding.startswith("utf-8") else data.decode(encoding)
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(blame(error, module.__name__)) from None
    return module
