"""What `panel serve explorer` runs for each visitor."""

from explorer.app.server import open_page

open_page()
