"""Processes, git, checkouts, locks and the sandbox: all that depends on the platform."""
