"""How names and truth values are typed, in flags, variables and settings files alike."""

from collections.abc import Iterable

TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}


def spelt(name: str) -> str:
    return name.replace("_", "-")


def flag(name: str) -> str:
    return f"--{spelt(name)}"


def did_you_mean(typed: str, names: Iterable[str]) -> str:
    """The end of an error message, if a name is near."""
    from difflib import get_close_matches

    near = get_close_matches(typed.lower(), map(spelt, names), n=1)
    return f"; did you mean {near[0]}?" if near else ""
