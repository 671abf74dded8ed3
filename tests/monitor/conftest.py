from stage import stage  # noqa: F401
