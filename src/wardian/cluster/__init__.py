"""Many machines. Temporal decides which worker advances a session, and when; the log stays the only truth."""

from importlib.util import find_spec

from wardian.core.failures import UsageError

if not find_spec("temporalio"):
    raise UsageError("A cluster needs more packages: pip install '.[cluster]'")
