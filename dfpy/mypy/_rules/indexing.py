"""Methods that read and write at indices."""
