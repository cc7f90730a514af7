"""Methods that draw random numbers."""
