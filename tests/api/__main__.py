"""Shows how the public API differs from its snapshot."""

import argparse

from tests.api import reference, snapshot

parser = argparse.ArgumentParser(prog="python -m tests.api", description=__doc__)
parser.add_argument("--update", action="store_true", help="write snapshot.txt and docs/reference")
updates = parser.parse_args().update

lines = snapshot.lines()
difference = snapshot.difference(snapshot.PATH.read_text(encoding="utf-8").splitlines(), lines)
print(difference or "The public API matches its snapshot.")
if updates:
    files = {reference.FOLDER / name: text for name, text in reference.pages().items()}
    for stale in set(reference.FOLDER.iterdir()) - files.keys():
        stale.unlink()
    for path, text in (files | {snapshot.PATH: "\n".join(lines) + "\n"}).items():
        path.write_text(text, encoding="utf-8", newline="\n")
raise SystemExit(bool(difference) and not updates)
