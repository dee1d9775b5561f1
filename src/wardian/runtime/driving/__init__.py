"""Carrying out a session's commands, as its owner."""
