"""The languages and test runners that tilldone knows. To add one, write its module and list it."""

from tilldone.proof.ecosystems import go, javascript, python, rust
from tilldone.proof.ecosystems.interface import Ecosystem

ECOSYSTEMS = (
    python.PYTHON,
    javascript.JAVASCRIPT,
    go.GO,
    rust.RUST,
)
RUNNERS = tuple(runner for ecosystem in ECOSYSTEMS for runner in ecosystem.runners)


def ecosystem_of(path: str) -> Ecosystem | None:
    for ecosystem in ECOSYSTEMS:
        if path.endswith(tuple(ecosystem.grammars)):
            return ecosystem
    return None
