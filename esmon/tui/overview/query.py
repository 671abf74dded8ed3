"""The filter's language: words for names and states, and `lr<0.01` or `optimizer=adam` for settings."""

import operator
import re
from collections.abc import Mapping
from contextlib import suppress

from esmon.monitor.snapshot import RunSnapshot

type Settings = Mapping[str, str | float | bool]
_COMPARISON = re.compile(r"(.+?)(<=|>=|!=|=|<|>)(.*)")
_SIGNS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}


def matches(query: str, run: RunSnapshot, settings: Settings) -> bool:
    """Every term must hold, and none that begins with `!`."""
    terms = (term for term in query.lower().split() if term != "!")
    return all(_holds(term.removeprefix("!"), run, settings) != term.startswith("!") for term in terms)


def _holds(term: str, run: RunSnapshot, settings: Settings) -> bool:
    if term in run.run.name.lower():
        return True
    if not (comparison := _COMPARISON.fullmatch(term)):
        words = [*run.state.split(), *["live"] * run.alive, *["exempt"] * run.exempt]
        words += [value.lower() for value in settings.values() if isinstance(value, str)]
        return any(word.startswith(term) for word in words) or any(_is_named(key, term) for key in settings)
    name, sign, wanted = comparison.groups()
    return any(_compares(value, sign, wanted) for key, value in settings.items() if _is_named(key, name))


def _is_named(key: str, name: str) -> bool:
    return f".{key.lower()}".endswith(f".{name}")


def _compares(value: str | float | bool, sign: str, wanted: str) -> bool:
    if not wanted:  # still being typed
        return True
    if not isinstance(value, str | bool):
        with suppress(ValueError):
            return bool(_SIGNS[sign](value, float(wanted)))
    return sign in ("=", "!=") and (str(value).lower() == wanted) == (sign == "=")
