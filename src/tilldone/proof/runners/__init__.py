"""The earlier home of `ecosystems.RUNNERS`."""

from tilldone.proof.ecosystems import RUNNERS as RUNNERS
