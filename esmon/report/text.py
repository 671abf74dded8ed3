"""Figures and log text, as people read them."""

import math


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a log cannot drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:.4g}"


def steps(step: int) -> str:
    """A step in at most six characters or so: 950, 1.4k, 12M."""
    for size, unit in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if abs(step) >= size * 0.9995:
            return f"{step / size:.3g}{unit}"
    return str(step)


def duration(seconds: float) -> str:
    minutes, hours = int(seconds // 60), int(seconds // 3600)
    if hours >= 48:
        return f"{hours // 24}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes % 60}m"
    return f"{minutes}m {int(seconds % 60)}s" if minutes else f"{int(seconds)}s"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
