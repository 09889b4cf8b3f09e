"""What `panel serve explorer` runs for each visitor."""

import sys

from explorer.app.server import open_page

open_page(sys.argv[1:])
