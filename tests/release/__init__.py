"""Guards the two promises: what a release ran still runs, and what it saved still opens."""
