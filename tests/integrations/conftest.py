from jobs import every_call_looks  # noqa: F401
