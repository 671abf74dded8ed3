"""What a command says when the `train` extra is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from esmon.errors import EsmonError


@contextmanager
def needing_torch() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise not_installed(error.name) from None


def not_installed(package: str | None) -> EsmonError:
    return EsmonError(
        f"training needs torch and scikit-learn, and {package} is missing: "
        "run pip install '.[train]' in a clone of esmon"
    )
