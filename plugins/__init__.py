"""The built-in plugins, one policy a file. They use only the public API in `scheduler.framework`."""
