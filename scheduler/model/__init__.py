"""API JSON, parsed once into small immutable values."""
