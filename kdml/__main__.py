"""``python -m kdml`` is the ``kdml`` command."""

import sys

from ._shell.cli import main

if __name__ == "__main__":
    sys.exit(main())
