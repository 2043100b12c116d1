"""The one loop behind `run`, `extract` and `stream`, sync and async. It does no I/O."""
