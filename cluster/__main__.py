"""`python -m cluster` is the `replen` command, for clusters that have the code but not the script."""

from cluster.cli import main

raise SystemExit(main())
