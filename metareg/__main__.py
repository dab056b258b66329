"""Run the command as ``python -m metareg``."""

from metareg.cli import main

raise SystemExit(main())
