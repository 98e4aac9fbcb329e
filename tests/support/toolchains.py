"""The environment in which plugins are built: the checkout's tools, and no SDK but the binary's own."""

import os
import subprocess
import sys
from pathlib import Path

from support.daemon import BINARY, ROOT

FOLDERS = [BINARY.parent, Path(sys.executable).parent, ROOT / "node_modules/.bin"]
TOOLS = {
    "PATH": os.pathsep.join([*map(str, FOLDERS), os.environ["PATH"]]),
    "CARGO_TARGET_DIR": str(ROOT / "target/guests"),
}


def shell(script, folder, env=os.environ):
    """What a script prints. Each of its commands must succeed."""
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env={**env, **TOOLS}, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout
