"""Every `tilldone` command in the README, the docs and the guides fits the real command line."""

import itertools
import re
import shlex
from pathlib import Path

import click
import pytest

from tilldone.cli.main import tilldone

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *PROJECT.glob("docs/*.md"), *PROJECT.glob("src/*/guides/*.md")]
PAGES += PROJECT.glob("benchmarks/**/README.md")
FENCE = re.compile(r"(?ms)^ *```.*?^ *```")
ENDS_OF_A_COMMAND = ("|", ">", ">>", "&&", "||", "&", ";", ")")


def whole_commands(text):
    """The arguments of the commands that stand on lines of their own, to be typed as they are."""
    fenced = "\n".join(FENCE.findall(text)).replace("\\\n", " ")
    found = re.findall(r"(?m)(?:^[ $-]*(?:run: )?|&& )tilldone (.*)", fenced)
    # The guides indent their commands, and describe each after two spaces.
    return found + re.findall(r"(?m)^    tilldone (.+?)(?:  .*)?$", FENCE.sub("", text))


def mentions(text):
    """The arguments of the commands that are named in a sentence or a table."""
    spans = re.findall(r"`([^`]+)`", FENCE.sub("", text))
    return [span[9:] for span in spans if re.match(r"tilldone\s", span)]


def words_of(arguments):
    lexer = shlex.shlex(arguments, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = itertools.takewhile(lambda word: word not in ENDS_OF_A_COMMAND, lexer)
    return [word for word in words if word not in ("--help", "--version", "COMMAND")]


def parse(words, command=tilldone):
    """Parse as the command line does, and run nothing."""
    if not isinstance(command, click.Group):
        command.make_context(command.name, words)
    elif words:
        _, inner, rest = command.resolve_command(click.Context(command), words)
        parse(rest, inner)


def mistakes(text):
    found = []
    for arguments in whole_commands(text):
        try:
            parse(words_of(arguments))
        except click.UsageError as error:
            found.append(f"{arguments}: {error.format_message()}")
    for arguments in mentions(text):
        try:
            parse(words_of(arguments))
        except (click.BadParameter, click.BadOptionUsage):
            pass  # a sentence may leave a value out, or put a placeholder such as N in its place
        except click.UsageError as error:
            found.append(f"{arguments}: {error.format_message()}")
    return found


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(PROJECT)))
def test_the_commands_of_a_page_parse(page):
    assert mistakes(page.read_text()) == []


@pytest.mark.parametrize(
    "text",
    [
        "```sh\ntilldone run --no-such-flag\n```",
        "```\ntilldone steer\n```",
        "```console\n$ tilldone ui --port many\n```",
        "    tilldone statsu    see how it stands",
        "Run `tilldone accept\n--jobs 4` then.",
        "Run `tilldone hooks instal claude`.",
        "Run `tilldone doctor now`.",
    ],
)
def test_a_wrong_command_is_found(text):
    assert len(mistakes(text)) == 1
