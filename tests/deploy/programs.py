"""The programs that read the deployment files."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def program(name):
    """From `.tools/bin`, where `.ci/run` installs them, or else from PATH."""
    found = shutil.which(name, path=ROOT / ".tools/bin") or shutil.which(name)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return found


def run(name, *arguments, check=True, stdin=None, **environment):
    """With none of the user's settings, so that it can reach no cluster or engine of theirs."""
    environment = {"PATH": os.environ["PATH"], "KUBECONFIG": os.devnull} | environment
    done = subprocess.run(
        [program(name), *map(str, arguments)], input=stdin, capture_output=True, text=True, env=environment, timeout=120
    )
    assert not check or done.returncode == 0, done.stderr
    return done
