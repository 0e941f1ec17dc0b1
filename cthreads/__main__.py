"""`python -m cthreads`, for when the `cthreads` command is not on the path."""

import sys

from cthreads.cli.main import main

sys.exit(main())
