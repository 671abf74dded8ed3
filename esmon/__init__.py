"""Watch training logs, stop jobs at the right time, and keep their best weights."""

TYPE_CHECKING = False  # type checkers know the name; importing `typing` would slow every command
if TYPE_CHECKING:
    from esmon.control.job import Job

__all__ = ["Job"]


def __getattr__(name: str) -> object:
    if name == "Job":
        from esmon.control.job import Job

        return Job
    raise AttributeError(f"module 'esmon' has no attribute {name!r}")
