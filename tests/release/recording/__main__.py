"""How the fixtures were made: `python -m tests.release.recording CHECKOUT FOLDER`.

CHECKOUT is a clone at the released commit, with its own `.venv`. The committed fixtures stand for what users have
stored, so they are never made again: FOLDER must be new.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

RELEASE = "21a95d2"
HERE = Path(__file__).parent

checkout, folder = (Path(argument).resolve() for argument in sys.argv[1:])
commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=checkout, text=True)
if not commit.startswith(RELEASE):
    sys.exit(f"{checkout} is not at {RELEASE}")
folder.mkdir()
for config in (HERE.parent / "fixtures").glob("*.toml"):
    shutil.copy(config, folder)
for script in ("pipeline.py", "indexes.py", "interface.py"):
    command = [checkout / ".venv/bin/python", HERE / script, folder]
    subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}, check=True)
