from esmon.cli.options import NO_OPTIONS, Flag, Paths, RuleOptions


def audit(paths: Paths, /, *, json: Flag = False, rule: RuleOptions = NO_OPTIONS) -> None:
    """Say where finished runs should have stopped, and which step was best.

    Parameters
    ----------
    paths
        Log folders or files.
    json
        Print JSON in place of a table.
    """
    from esmon.monitor import audit

    snapshot = audit.audit(paths, *rule.with_settings(paths))
    if json:
        from esmon.report.document import as_json

        print(as_json(snapshot))
    else:
        from esmon.report.table import as_table

        print("\n".join(as_table(snapshot)))
