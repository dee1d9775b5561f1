"""What can be made from a run's record."""
