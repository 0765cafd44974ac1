"""`python -m shadercache stats` runs the package's own copy of the program `shadercache`."""

import subprocess
import sys

from ._native import FOLDER

sys.exit(subprocess.call([FOLDER / "shadercache", *sys.argv[1:]]))
