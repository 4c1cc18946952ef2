"""Drive a run from one chat. The engine does all but the work, and the rules decide as ever.

Each hook is a process of its own. It opens the run, advances it until a worker is needed, and
answers with that worker's prompt. The next hook records the chat's turn as the worker's attempt.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilldone.agents.meter import UNPRICED
from tilldone.editor import chat_prompt, chat_runs
from tilldone.editor.binding import Binding, binding_in, unbind
from tilldone.editor.chat_commands import OURS, ChatCommand
from tilldone.editor.chat_prompt import CLAUDE_TEXT_LIMIT, GO_ON
from tilldone.editor.chat_request import new_chat_run, require_fit_for_chat
from tilldone.editor.chat_runs import OpenChat, bound_state, fresh_chat_advised
from tilldone.editor.reply import HookReply
from tilldone.editor.turn import ChatTurn
from tilldone.engine.lifecycle import resuming, starting, steering
from tilldone.engine.lifecycle.new_run import NewTask
from tilldone.engine.lifecycle.opening import open_to_drive, working_in_place
from tilldone.engine.loop import Loop
from tilldone.engine.steps import working
from tilldone.errors import BadInput, Refused, TilldoneError
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.claims import Claims, read_claims
from tilldone.rules.state import State
from tilldone.rules.text import one_line, printable
from tilldone.system.repository import Repository
from tilldone.system.secrets import mask
from tilldone.views.briefing import task_briefing
from tilldone.views.run_view import narration, view_of

RIGHTS = "The chat does the work, with the permissions that you gave it; the agent only judges."


@dataclass
class Chat:
    editor: str
    conversation: str
    folder: str
    payload: Mapping[str, Any]
    news: list[str] = field(default_factory=list)  # for the user

    def answer(self, kind: str, command: ChatCommand | None) -> HookReply | None:
        """Answer one hook. Whatever goes wrong, the chat is told and goes on without the loop."""
        bound = binding_in(self.folder)
        if command and command.action != "stop":
            try:
                return self._start_or_continue(command, bound)
            except (BadInput, Refused) as error:
                return HookReply(_for_user([f"No loop was started. {error}"]), refused=True)
            except Exception as error:
                return self._report(f"No loop was started. {_describe(error)}")
        if not bound:
            return None
        try:
            return self._follow_up(kind, command, bound)
        except Exception as error:
            unbind(self.folder, bound)
            return self._report(
                f"The loop has ended, and the work is not proven. {_describe(error)}"
            )

    @functools.cached_property
    def _store(self) -> Store:
        return Store(Repository.around(Path(self.folder)))

    def _follow_up(self, kind: str, stop: ChatCommand | None, bound: Binding) -> HookReply | None:
        """Deal with a hook of the chat that has the loop, or with a request to stop it."""
        status = self.payload.get("status")
        state = bound_state(self._store, bound)
        if state and stop is None and status != "aborted":
            turn = ChatTurn(bound, self.payload, state)
            if self._has_failed(kind, turn):
                return self._fail(bound, turn)
            if kind == "stop":
                return self._end_turn(bound, state, turn)
            if kind != "closed" and not turn.interrupted:
                return None
        stopped = chat_runs.stop(self.folder, bound)
        if not stopped:
            return None
        return HookReply(_ending(stopped))

    def _has_failed(self, kind: str, turn: ChatTurn) -> bool:
        if kind == "closed":  # headless, Claude Code does not wait for the hook of a failure
            return bool(turn.error)
        return kind == "failed" or self.payload.get("status") == "error"

    def _fail(self, bound: Binding, turn: ChatTurn) -> HookReply | None:
        """End the loop after an error of the chat's service. No hook can wake the chat later."""
        said = turn.error or self.payload.get("last_assistant_message") or ""
        detail = f"The chat's turn ended in an error. {one_line(mask(str(said)), 300)}"
        ending = ev.Stopped("agent_error", f"{detail.strip()} Once it has passed, {GO_ON}.")
        stopped = chat_runs.stop(self.folder, bound, ending, ev.Progress(turn.usage, turn.context))
        if not stopped:
            return None
        return HookReply(_ending(stopped))

    def _start_or_continue(self, command: ChatCommand, bound: Binding | None) -> HookReply:
        active = bound_state(self._store, bound) if bound else None
        earlier = active or chat_runs.unfinished(self._store)
        if command.action == "continue":
            if not earlier:
                raise BadInput('None is unfinished. Say "Start a Ralph loop on this task".')
            return self._continue(self._store.find(earlier.id), bound)
        new = new_chat_run(self.editor, Path(self.folder), command)
        is_ours = active is not None and self._is_this_chats(bound)
        if earlier and earlier.task.goal == new.work.goal:
            run = self._store.find(earlier.id)
            if is_ours or _awaits_a_fresh_chat(run, earlier):
                return self._continue(run, bound)
        if active and not is_ours:
            raise Refused(
                f"Another chat has {active.id} in this folder. To take it over, {GO_ON}. "
                'To end it, say "Stop the Ralph loop".'
            )
        return self._start(new, bound)

    def _is_this_chats(self, bound: Binding | None) -> bool:
        return bound is not None and bound.conversation == self.conversation

    def _start(self, new: NewTask, bound: Binding | None) -> HookReply:
        if bound:
            chat_runs.stop(self.folder, bound)
        with starting.create_run(new) as run:
            self.news += [run.id, *task_briefing(new.work, new.settings, RIGHTS)]
            with starting.first_opening(OpenChat, run, [self._narrate]) as opened:
                return self._advance(opened.loop)

    def _continue(self, run: Run, bound: Binding | None) -> HookReply:
        """Resume a run in this chat. One that has used up its iterations gets as many again."""
        steering.forget_requests(run)
        with open_to_drive(OpenChat, run, [self._narrate]) as opened:
            require_fit_for_chat(self.editor, opened.state.settings)
            unbind(self.folder, bound)
            higher_cap = view_of(opened.state).higher_limits().get("max_iterations")
            resuming.reopen(opened, {"max_iter": higher_cap} if higher_cap else {})
            fresh_chat_advised(run).unlink(missing_ok=True)
            self.news.append(f"{run.id} goes on in this chat.")
            return self._advance(opened.loop)

    def _end_turn(self, bound: Binding, state: State, turn: ChatTurn) -> HookReply | None:
        """Record the chat's turn as a worker's attempt, and go on from there."""
        run = self._store.find(bound.run)
        prompt = chat_prompt.prompt_file(run, state).read_text("utf-8")
        claims_nothing = read_claims(turn.message, state.settings.promise, prompt) == Claims()
        if claims_nothing and self.payload.get("background_tasks"):
            return None  # it is only waiting for them, and will be woken
        unbind(self.folder, bound)  # so a hook that is killed from here on leaves the chat free
        with (
            open_to_drive(OpenChat, run, [self._narrate]) as opened,
            working_in_place(self._store, run),
        ):
            loop = opened.loop
            loop.record(ev.Progress(turn.usage, turn.context))
            if not bound.briefed and claims_nothing and not _has_edited(loop):
                return self._advance(loop, turn)  # it may never have seen the task: no attempt yet
            worked = _record_attempt(loop, turn, prompt)
            reply = self._advance(loop, turn)
            if worked.claims.promised and loop.state.stop and not loop.state.completed:
                # The user has just read that the work is done, and must learn that it is not.
                return reply._replace(to_agent=self._pass_on(reply.to_user))
            return reply

    def _advance(self, loop: Loop, last_turn: ChatTurn | None = None) -> HookReply:
        """Advance the run until it stops or needs a worker, and answer accordingly."""
        state = loop.advance(until="work")
        if state.stop:
            return HookReply(_ending(state), refused=last_turn is None)
        loop.record(ev.StepStarted("work"))
        warnings = chat_prompt.warnings_for_user(loop, last_turn)
        prompt = chat_prompt.write_prompt(loop)
        to_agent = chat_prompt.message_for_agent(loop, self.editor, prompt, warnings)
        chat_prompt.bind(
            loop,
            editor=self.editor,
            conversation=self.conversation,
            payload=self.payload,
            last_turn=last_turn,
            prompt=prompt,
            message=to_agent,
        )
        return HookReply(_for_user([*self.news, *warnings]), to_agent)

    def _report(self, trouble: str) -> HookReply:
        said = _for_user([trouble])
        return HookReply(said, self._pass_on(said))

    def _pass_on(self, news: str) -> str:
        """Have the chat tell the user. Only Cursor needs that: it shows nothing of a hook's own."""
        if self.editor != "cursor":
            return ""
        return f"{news}\n\nTell the user this, and do no more work."

    def _narrate(self, state: AnyState, event: ev.Event) -> None:
        self.news += narration(state, event)


def _awaits_a_fresh_chat(run: Run, state: State) -> bool:
    """Tell whether the user was advised to go on with this run in a new conversation."""
    is_paused = not state.stop or state.stop.reason == "interrupted"
    return is_paused and fresh_chat_advised(run).exists()


def _has_edited(loop: Loop) -> bool:
    return bool(loop.workspace.work.stage(loop.state.head.tree).changed)


def _record_attempt(loop: Loop, turn: ChatTurn, prompt: str) -> ev.Worked:
    worked = working.worked(
        loop.state, loop.workspace, turn.message, prompt, gutter=turn.gutter, reads=turn.reads
    )
    loop.record(worked)
    is_unpriced = turn.usage.cost is None and not turn.usage.estimated
    if loop.state.settings.max_cost and is_unpriced:
        loop.record(ev.Stopped("agent_error", UNPRICED.format("this chat's model")))
    return worked


def _describe(error: Exception) -> str:
    if isinstance(error, TilldoneError | OSError):
        return str(error)
    return repr(error)


def _ending(state: State) -> str:
    lines = list(view_of(state).summary())
    if not state.completed:
        lines.append(f"To go on in a chat, {GO_ON}.")
    return _for_user(lines)


def _for_user(lines: list[str]) -> str:
    return printable(f"{OURS} " + "\n".join(lines).strip())[:CLAUDE_TEXT_LIMIT]
