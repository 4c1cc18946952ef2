"""The earlier home of `ecosystems.UNNAMED`."""

from tilldone.proof.ecosystems import UNNAMED as UNNAMED
