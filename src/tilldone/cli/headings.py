"""Lists in --help that are grouped under headings."""

from collections.abc import Mapping, Sequence

import click

Row = tuple[str, str]  # a command or a flag, and what it does


def write_groups(formatter: click.HelpFormatter, groups: Mapping[str, Sequence[Row]]) -> None:
    """Write each heading with its rows below it. The columns line up across all the groups."""
    width = max(len(name) for rows in groups.values() for name, _ in rows)
    for heading, rows in groups.items():
        with formatter.section(heading):
            formatter.write_dl([(name.ljust(width), text) for name, text in rows])
