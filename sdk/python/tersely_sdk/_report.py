"""Tracebacks as a plugin's author wants them: without the frames of the SDK and of the import machinery."""

import traceback
from pathlib import Path

MOST_FRAMES = 20


def _is_noise(filename: str) -> bool:
    folder = Path(filename).parent
    return filename.startswith("<frozen") or folder.name == "importlib" or folder == Path(__file__).parent


def report(error: BaseException, project: Path) -> str:
    found = traceback.TracebackException.from_exception(error, limit=-MOST_FRAMES)
    found.stack[:] = [frame for frame in found.stack if not _is_noise(frame.filename)]
    return "".join(found.format()).replace(f'File "{project}/', 'File "').rstrip()
