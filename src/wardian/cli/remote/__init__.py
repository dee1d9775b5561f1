"""The command line as a client of `wardian serve`."""
