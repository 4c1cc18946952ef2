"""Give one prompt to an Agent Client Protocol agent, and print what it does as JSON lines.

    python -m tilldone.agents.acp_bridge ROOT MODEL PROGRAM [ARGUMENT ...] < PROMPT

As a process of its own, it is started, timed out and ended like every other agent.
"""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from typing import Any, cast

import acp
from acp import schema
from acp.connection import StreamEvent
from pydantic import BaseModel

LINE_LIMIT = 16 * 2**20
AUTH_REQUIRED = acp.RequestError.auth_required().code
AUTH_VARIABLE = "TILLDONE_ACP_AUTH"  # the id of the way to log in that the user has chosen
AUTH_SECONDS = 60  # a login that takes longer is waiting for a person


class Unfit(Exception):
    """The agent cannot be used as it is. The text gives the remedy."""


def say(kind: str, model: BaseModel | None = None, **fields: object) -> None:
    """Print one event, made of the protocol's message and any further fields."""
    given = {}
    if model:
        given = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    print(json.dumps({**given, **fields, "type": kind}), flush=True)


class Client:
    """It offers no files and no terminal, so the agent uses its own tools."""

    def __init__(self) -> None:
        self.usage: object = None

    def observe(self, event: StreamEvent) -> None:
        """Keep the usage in the agent's answer, which the library's model of it leaves out."""
        match event.message:
            case {"result": {"stopReason": _, "usage": usage}}:
                self.usage = usage

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        say(update.session_update, update)

    async def request_permission(
        self,
        session_id: str,
        tool_call: BaseModel,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        say("tool_call_update", tool_call)
        for kind in ("allow_once", "allow_always"):  # the second may outlast the run
            for option in options:
                if option.kind == kind:
                    allowed = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                    return schema.RequestPermissionResponse(outcome=allowed)
        say("denied", tool_call)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


def needs_a_terminal(method: BaseModel) -> bool:
    """Whether a person must run the login. The library gives this class to untyped ones too."""
    return isinstance(method, schema.TerminalAuthMethod) and "type" in method.model_fields_set


def chosen_login(usable: list[str]) -> str | None:
    """The user's choice, or the only one. Among several, a guess could replace their login."""
    chosen = os.environ.get(AUTH_VARIABLE)
    if not chosen and len(usable) == 1:
        return usable[0]
    if chosen in usable:
        return chosen
    return None


async def open_session(agent: acp.Agent, root: str) -> schema.NewSessionResponse:
    """Agree on the protocol and open a session, logging in only if the agent demands it."""
    hello = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
    if hello.protocol_version != acp.PROTOCOL_VERSION:
        raise Unfit(
            f"The agent speaks version {hello.protocol_version} of the Agent Client Protocol, and "
            f"tilldone version {acp.PROTOCOL_VERSION}. Update the older of the two."
        )
    try:
        return await agent.new_session(cwd=root, mcp_servers=[])
    except acp.RequestError as error:
        if error.code != AUTH_REQUIRED or not hello.auth_methods:
            raise
        refusal = str(error)
    return await open_after_login(agent, root, hello.auth_methods, refusal)


async def open_after_login(
    agent: acp.Agent, root: str, ways: Sequence[Any], refusal: str
) -> schema.NewSessionResponse:
    """Log in by one of the agent's `ways`, and open the session that it refused."""
    usable = [way.id for way in ways if not needs_a_terminal(way)]
    if method := chosen_login(usable):
        try:
            await asyncio.wait_for(agent.authenticate(method_id=method), AUTH_SECONDS)
            return await agent.new_session(cwd=root, mcp_servers=[])
        except (acp.RequestError, TimeoutError) as error:
            refusal = str(error) or "it did not answer"
    offered = ", ".join(f"{way.id} ({way.name})" for way in ways)
    remedy = "Log in with the agent's own command"
    if usable:
        remedy += f", or set {AUTH_VARIABLE} to {' or '.join(usable)}"
    raise Unfit(f"The agent needs a login ({refusal}). It offers {offered}. {remedy}.")


async def converse(agent: acp.Agent, root: str, model: str, prompt: str) -> schema.PromptResponse:
    """Open a session, choose the model, send the prompt, and return the answer."""
    session = await open_session(agent, root)
    if model:
        options = [option for option in session.config_options or () if option.category == "model"]
        if not options:
            raise Unfit("This agent offers no choice of model. Use --agent-arg for it.")
        await agent.set_config_option(
            config_id=options[0].id, session_id=session.session_id, value=model
        )
    return await agent.prompt(
        session_id=session.session_id, prompt=[schema.TextContentBlock(type="text", text=prompt)]
    )


async def main(root: str, model: str, *command: str) -> int:
    prompt = sys.stdin.buffer.read().decode(errors="replace")
    transport = {"stderr": None, "limit": LINE_LIMIT}
    client = Client()
    try:
        async with acp.spawn_agent_process(
            cast(acp.Client, client),
            *command,
            env=os.environ,
            transport_kwargs=transport,
            observers=[client.observe],
        ) as (agent, _):
            answer = await converse(agent, root, model, prompt)
            say("result", answer, usage=client.usage)
    except Unfit as error:
        say("unfit", message=str(error))
    except acp.RequestError as error:
        say("error", code=error.code, message=f"{error} {error.data or ''}")
        return 1
    except ConnectionError:
        print(f"{command[0]} ended without an answer.", file=sys.stderr)
        return 1
    except (FileNotFoundError, PermissionError) as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
