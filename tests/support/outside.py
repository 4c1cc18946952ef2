"""Programs from outside the project that some tests need."""

import os
import shutil

import pytest


def unavailable(reason):
    """A user's machine may lack a program; CI may not."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def need(program):
    return shutil.which(program) or unavailable(f"{program} is not installed")
