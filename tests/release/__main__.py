"""Has a released commit write its fixtures: `python -m tests.release COMMIT`."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers import ROOT
from tests.release.commits import FIXTURES, check_out

parser = argparse.ArgumentParser("python -m tests.release", description=__doc__)
parser.add_argument("commit")
commit = parser.parse_args().commit

with tempfile.TemporaryDirectory() as release, tempfile.TemporaryDirectory() as written:
    check_out(commit, release, "dfpy", "tests/api/snapshot.txt")
    shutil.move(Path(release, "tests", "api", "snapshot.txt"), Path(written, "api.txt"))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([release, str(ROOT)])}
    command = [sys.executable, "-m", "tests.release.recording"]
    subprocess.run(command, cwd=written, env=environment, check=True)
    shutil.copytree(written, FIXTURES / commit)  # which refuses to replace a release's fixtures
