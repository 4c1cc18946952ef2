"""The surface that programs and stored runs rely on, as a set of facts, one a line.

A release's facts are kept in `tests/journal/released/`, and every later release must have them all.
"""

import dataclasses
import inspect
import typing

import click
import msgspec.inspect

import tilldone
from tilldone.cli.main import tilldone as root_command
from tilldone.formats.settings import READERS
from tilldone.rules.events import RunEvent


def facts():
    return {*journal_facts(), *command_facts(root_command), *setting_facts(), *api_facts()}


def journal_facts():
    for event in msgspec.inspect.type_info(RunEvent).types:
        yield from _stored(f"event {event.tag}", event)


def _stored(path, kind):
    """Every field below a stored type. One that is left out when unset must keep its default."""
    if isinstance(kind, msgspec.inspect.StructType):
        for field in kind.fields:
            name = f"{path}.{field.encode_name}"
            yield name
            if isinstance(field.default, bool | int | float | str | tuple | None):
                yield f"{name} defaults to {field.default!r}"
            yield from _stored(name, field.type)
    elif isinstance(kind, msgspec.inspect.UnionType):
        for member in kind.types:
            yield from _stored(path, member)
    elif isinstance(kind, msgspec.inspect.CollectionType):
        yield from _stored(path, kind.item_type)
    elif isinstance(kind, msgspec.inspect.LiteralType):
        for value in kind.values:
            yield f"{path} may be {value!r}"


def command_facts(command, path="tilldone"):
    yield f"command {path}"
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            takes = "" if parameter.is_flag else " VALUE"
            repeats = "..." if parameter.multiple else ""
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"command {path} {flag}{takes}{repeats}"
        else:
            yield f"command {path} ARGUMENT"
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from command_facts(command.get_command(None, name), f"{path} {name}")


def setting_facts():
    return (f"setting {name}" for name in READERS)


def api_facts():
    for name in tilldone.__all__:
        public = getattr(tilldone, name)
        yield f"api {name}"
        if inspect.isfunction(public) or _is_value_class(public):
            for index, parameter in enumerate(inspect.signature(public).parameters.values()):
                positional = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
                place = f"at {index}" if positional else parameter.kind.description
                yield f"api {name}({parameter.name}) {place}"
        if typing.is_typeddict(public):
            yield from (f"api {name}[{key}]" for key in public.__required_keys__)
        elif inspect.isclass(public):
            yield from (f"api {name}.{member}" for member in vars(public) if member[0] != "_")


def _is_value_class(public):
    is_struct = inspect.isclass(public) and issubclass(public, msgspec.Struct)
    return is_struct or dataclasses.is_dataclass(public)


def required_fields():
    """The stored fields with no default. A journal that lacks one cannot be read."""
    for event in msgspec.inspect.type_info(RunEvent).types:
        yield from _required(f"event {event.tag}", event)


def _required(path, kind):
    if isinstance(kind, msgspec.inspect.StructType):
        for field in kind.fields:
            if field.required:
                yield path, f"{path}.{field.encode_name}"
            yield from _required(f"{path}.{field.encode_name}", field.type)
    elif isinstance(kind, msgspec.inspect.UnionType):
        for member in kind.types:
            yield from _required(path, member)
    elif isinstance(kind, msgspec.inspect.CollectionType):
        yield from _required(path, kind.item_type)
