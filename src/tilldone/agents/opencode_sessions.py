"""Read what a session of OpenCode and its subagents have spent, from its SQLite database."""

import contextlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tilldone.agents.jsonl import count, dollars
from tilldone.rules.usage import Usage

FAMILY = """
    WITH RECURSIVE family(id) AS (
        VALUES (?) UNION SELECT session.id FROM session JOIN family ON session.parent_id = family.id
    )
    SELECT id, cost, tokens_input, tokens_output, tokens_reasoning,
        tokens_cache_read, tokens_cache_write,
        json_extract(model, '$.providerID') || '/' || json_extract(model, '$.id') AS model
    FROM session WHERE id IN family
"""


class Session(NamedTuple):
    id: str
    model: str | None
    usage: Usage


def read_sessions(databases: Iterable[Path], session_id: str) -> list[Session]:
    """The session and all that descend from it. Empty if no database can be read just now."""
    for database in databases:
        address = f"{database.absolute().as_uri()}?mode=ro"
        with (
            contextlib.suppress(sqlite3.Error, ValueError),
            contextlib.closing(sqlite3.connect(address, uri=True, timeout=0.2)) as connection,
        ):
            connection.row_factory = sqlite3.Row
            rows = connection.execute(FAMILY, (session_id,)).fetchall()
            if rows:
                return [_session(row) for row in rows]
    return []


def _session(row: sqlite3.Row) -> Session:
    figures = dict(row)
    usage = Usage(
        input=count(figures, "tokens_input"),
        cache_write=count(figures, "tokens_cache_write"),
        output=count(figures, "tokens_output") + count(figures, "tokens_reasoning"),
        cache_read=count(figures, "tokens_cache_read"),
        cost=dollars(figures["cost"]),
    )
    return Session(figures["id"], figures["model"], usage)
