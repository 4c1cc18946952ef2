"""Give one prompt to an Agent Client Protocol agent, and print what it does as JSON lines.

    python -m tilldone.agents.acp_bridge ROOT MODEL PROGRAM [ARGUMENT ...] < PROMPT

As a process of its own, it is started, timed out and ended like every other agent.
"""

import asyncio
import json
import os
import sys
from typing import Any, cast

import acp
from acp import schema
from pydantic import BaseModel

LINE_LIMIT = 16 * 2**20


def say(kind: str, model: BaseModel | None = None, **fields: object) -> None:
    """Print one event, made of the protocol's message and any further fields."""
    given = {}
    if model:
        given = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    print(json.dumps({**given, **fields, "type": kind}), flush=True)


class Client:
    """It offers no files and no terminal, so the agent uses its own tools."""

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
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


async def converse(agent: acp.Agent, root: str, model: str, prompt: str) -> None:
    """Open a session, choose the model, and send the prompt."""
    await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
    session = await agent.new_session(cwd=root, mcp_servers=[])
    if model:
        options = [option for option in session.config_options or () if option.category == "model"]
        if not options:
            say("unfit", message="This agent offers no choice of model. Use --agent-arg for it.")
            return
        await agent.set_config_option(
            config_id=options[0].id, session_id=session.session_id, value=model
        )
    say(
        "result",
        await agent.prompt(
            session_id=session.session_id,
            prompt=[schema.TextContentBlock(type="text", text=prompt)],
        ),
    )


async def main(root: str, model: str, *command: str) -> int:
    prompt = sys.stdin.buffer.read().decode(errors="replace")
    transport = {"stderr": None, "limit": LINE_LIMIT}
    try:
        async with acp.spawn_agent_process(
            cast(acp.Client, Client()), *command, env=os.environ, transport_kwargs=transport
        ) as (agent, _):
            await converse(agent, root, model, prompt)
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
