"""Users' plugins and shadow mode, through the installed command."""
