"""One file for each group of commands. None imports anything heavy until it runs."""
