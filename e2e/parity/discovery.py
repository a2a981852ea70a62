"""Generators and comparisons join the run by being in their package."""

from importlib import import_module
from pkgutil import iter_modules


def modules_of(package):
    """In order of name."""
    return [import_module(f"{package.__name__}.{each.name}") for each in iter_modules(package.__path__)]
