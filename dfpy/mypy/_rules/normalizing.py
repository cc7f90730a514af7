"""Methods that standardise."""
