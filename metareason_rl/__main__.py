"""`python -m metareason_rl` is the `metareason` command."""

import sys

from metareason_rl.cli import main

if __name__ == "__main__":
    sys.exit(main())
