"""Find the commands that tilldone has printed, so that a test can run them as they stand."""

import re
import shlex


def commands_in(text):
    """List the commands that stand on lines of their own, as a summary's do."""
    return [line.strip() for line in text.splitlines() if line.startswith("  tilldone ")]


def command_for(text, words):
    """Return the one command with these words, on its own line or quoted in a sentence."""
    lines = {*commands_in(text), *re.findall(r"`(tilldone [^`]+)`", text)}
    (line,) = [line for line in lines if words in line]
    return line


def arguments_for(text, words):
    """Return the arguments of that command."""
    return shlex.split(command_for(text, words), comments=True)[1:]
