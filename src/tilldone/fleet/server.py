"""Reach the Temporal server, with Temporal's usual settings."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
)
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from tilldone.errors import BadInput
from tilldone.fleet.remote import Unreachable
from tilldone.fleet.workflow import TROUBLE, PlanWorkflow, Ticket

ANSWER_SECONDS = 10
TASK_QUEUE = "tilldone"


class Standing(NamedTuple):
    """How a run's workflow stands on the server."""

    ended: bool = False
    busy: bool = False  # some worker is at it
    trouble: str = ""  # as a worker last reported it


async def connect(fleet: Mapping[str, str]) -> Client:
    """Connect. Flags win over the TEMPORAL_* variables, which win over Temporal's config file."""
    try:
        config = ClientConfig.load_client_connect_config()
    except (RuntimeError, OSError) as error:
        raise BadInput(f"Temporal's settings cannot be read: {error}") from None
    address = fleet.get("temporal") or config.get("target_host", "")
    config["target_host"] = address
    config["namespace"] = fleet.get("namespace") or config.get("namespace", "default")
    if not address:
        raise BadInput("Name the Temporal server with --temporal HOST:PORT.")
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            client = await Client.connect(**config)
            asked = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(asked)
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        raise Unreachable(
            f"The Temporal server at {address} cannot be used: "
            f"{str(error)[:300] or 'no answer in time'}. Check the address and the namespace."
        ) from None
    return client


async def look_after(fleet: Mapping[str, str], ticket: Ticket, *, end: bool) -> Standing:
    """Start the workflow if the server does not know it. With `end`, end it if it is idle."""
    client = await connect(fleet)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            return await _look_after(client, fleet["task_queue"], ticket, end)
    except (RPCError, TimeoutError) as error:
        raise Unreachable(f"The Temporal server at {fleet['temporal']} fails: {error}") from None


async def _look_after(client: Client, task_queue: str, ticket: Ticket, end: bool) -> Standing:
    handle = client.get_workflow_handle(f"tilldone-{ticket.key}-{ticket.resumes}")
    try:
        found = await handle.describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        with contextlib.suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                PlanWorkflow.run, ticket, id=handle.id, task_queue=task_queue
            )
        return Standing(busy=True)
    if found.status == WorkflowExecutionStatus.CONTINUED_AS_NEW:
        return Standing(busy=True)
    if found.status != WorkflowExecutionStatus.RUNNING:
        return Standing(ended=True, trouble=await _final_trouble(handle))
    standing = _standing_of_running(found)
    if end and not standing.busy:
        await handle.terminate(reason="tilldone stop")
        return standing._replace(ended=True)
    return standing


async def _final_trouble(handle: WorkflowHandle[Any, Any]) -> str:
    """Return what a worker reported, if that is what ended the workflow."""
    try:
        await handle.result()
    except WorkflowFailureError as failure:
        cause = failure.cause.__cause__  # of the activity's failure
        if isinstance(cause, ApplicationError):
            return cause.message
    return ""


def _standing_of_running(found: WorkflowExecutionDescription) -> Standing:
    busy = False
    trouble = ""
    for pending in found.raw_description.pending_activities:
        if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED:
            busy = True
        elif pending.last_failure.application_failure_info.type == TROUBLE:
            trouble = trouble or pending.last_failure.message
    return Standing(busy=busy, trouble=trouble)
