"""Run by `tersely plugin build`: writes the plugin's exports to the file named, so that it gets no others."""

import sys
from pathlib import Path

from ._plugin import load
from ._report import report

try:
    exports = load().exports()
except Exception as error:
    sys.exit(report(error, Path.cwd()))
Path(sys.argv[1]).write_text(" ".join(sorted(exports)))
