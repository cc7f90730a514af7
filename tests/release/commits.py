"""The releases, each of which has a folder of fixtures named for its commit."""

import subprocess
from pathlib import Path

from tests.helpers import ROOT

FIXTURES = Path(__file__).with_name("fixtures")
RELEASES = sorted(folder.name for folder in FIXTURES.glob("*"))


def check_out(commit, folder, *paths):
    archive = subprocess.check_output(["git", "archive", commit, *paths], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
