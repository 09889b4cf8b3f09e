"""Hooks that `panel serve explorer` finds by this file's name."""

import sys

from explorer.app.server import Hooks

# Panel sets sys.argv to the words after --args only while it runs this file.
_hooks = Hooks(sys.argv[1:])
on_server_loaded = _hooks.on_server_loaded
process_request = _hooks.process_request
