"""Run by `tersely plugin build`: writes the plugin's exports to the file named, so that it gets no others."""

import sys
from pathlib import Path

from ._plugin import load

Path(sys.argv[1]).write_text(" ".join(sorted(load().exports())))
