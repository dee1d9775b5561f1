"""Many machines. Temporal decides which worker advances a session, and when; the log stays the only truth."""

from importlib.util import find_spec

from wardian.core.failures import UsageError, needs_extra

if not find_spec("temporalio"):
    raise UsageError(needs_extra("A cluster", "cluster"))
