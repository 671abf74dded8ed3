"""Whether a plateau calls for a lower learning rate or a stop. The monitor and the jobs both ask here."""

from esmon.settings import Rule

ROUNDING = 1e-9  # 0.1 * 0.1 is a hair above 0.01


def next_scale(rule: Rule, applied: float) -> float | None:
    """The factors' product to ask for when the rule fires on a job that runs at `applied`. None: stop."""
    if rule.on_plateau != "cut-lr" or applied <= rule.lr_floor * (1 + ROUNDING):
        return None
    return max(applied * rule.lr_factor, rule.lr_floor)
