"""Usage, metrics and traces, worked out from events."""
