"""A workdir is a checkout made ready to run commands in."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tilldone.system.process import Exit, Guardian, Watch
from tilldone.system.secrets import LogMasker

# Wraps a command line in a sandbox, given the further paths that it may write.
Confine = Callable[[Sequence[str], Sequence[Path]], Sequence[str]]


@dataclass(frozen=True)
class Workdir:
    root: Path
    cwd: Path  # the same subfolder of the root as the user was in
    env: Mapping[str, str]
    guardian: Guardian
    confine: Confine | None = None
    tick: Callable[[], None] = lambda: None  # keeps the run's clock and inbox going; may raise

    def run(
        self,
        argv: Sequence[str],
        *,
        stdout: Path,
        timeout: float,
        stderr: Path | None = None,
        stdin: Path | None = None,
        env: Mapping[str, str] | None = None,
        writable: Sequence[Path] = (),
        watch: Watch = lambda: False,
    ) -> Exit:
        """Run a command to its end. `env` adds to the workdir's; `stderr` defaults to `stdout`.

        Secrets are masked in the output, except in a `stdout` of its own: that is for a reader.
        """
        masker = LogMasker(stderr or stdout)

        def on_tick() -> bool:
            masker.keep_up()
            self.tick()
            return watch()

        self.cwd.mkdir(parents=True, exist_ok=True)  # git keeps no empty folder
        try:
            if self.confine:
                argv = self.confine(argv, writable)
            return self.guardian.run(
                argv,
                cwd=self.cwd,
                env={**self.env, **(env or {})},
                stdout=stdout,
                stderr=stderr,
                stdin=stdin,
                timeout=timeout,
                watch=on_tick,
            )
        finally:
            masker.advance()


def shell(command: str) -> list[str]:
    """The argv that runs a shell line. People write `source` and `[[`, so bash is preferred."""
    return [shutil.which("bash") or "/bin/sh", "-c", command]
