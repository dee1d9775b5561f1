"""A pack's workflow as it runs: stages, guards, policies and checks."""
