"""The main job: `ray job submit -- python -m metareason_rl.train [--config PRESET|FILE] [key=value ...]`."""

import sys

from metareason_rl.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
