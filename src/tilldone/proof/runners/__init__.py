"""The test runners that tilldone knows by name."""

from tilldone.proof.runners import cargo, go, node, python

RUNNERS = (
    python.PYTEST,
    python.UNITTEST,
    node.NODE_TEST,
    node.JEST,
    node.MOCHA,
    node.VITEST,
    go.GO_TEST,
    cargo.CARGO_TEST,
)
