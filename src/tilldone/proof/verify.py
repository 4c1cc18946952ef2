"""Run the user's verify command."""

from pathlib import Path

from tilldone.rules.evidence import Check
from tilldone.system.site import Site, shell


def run_verify(site: Site, command: str, log: Path, timeout: float) -> Check:
    ended = site.run(shell(command), stdout=log, timeout=timeout)
    with log.open("rb") as output:
        output.seek(max(0, log.stat().st_size - 2000))
        excerpt = output.read(2000).decode(errors="replace")
    return Check(
        exit_code=ended.code, timed_out=ended.timed_out, seconds=ended.seconds, excerpt=excerpt
    )
