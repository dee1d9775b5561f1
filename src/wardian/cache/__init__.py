"""The serving cache and the WorkCache: their settings, and the stores that they share."""
