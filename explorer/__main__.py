"""`python -m explorer`, for Windows, where the name `explorer` is taken."""

from explorer.cli import main

raise SystemExit(main())
