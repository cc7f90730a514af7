"""The public API as a snapshot and as a reference. `python -m tests.api --update` writes both."""
