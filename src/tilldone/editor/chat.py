"""Drive a run from one chat. The engine does all but the work, and the rules decide as ever."""

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tilldone.agents.meter import UNPRICED
from tilldone.editor import ordering
from tilldone.editor.binding import SEEN, Binding, append, binding_in, path_for, unbind
from tilldone.editor.chat_commands import OURS, ChatCommand
from tilldone.editor.turn import ChatTurn, transcript_end
from tilldone.engine import running
from tilldone.engine.loop import Loop
from tilldone.engine.request import changed
from tilldone.engine.steps import working
from tilldone.errors import BadInput, Refused, SetupFailed, TilldoneError
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.claims import Claims, read_claims
from tilldone.rules.state import State
from tilldone.rules.text import encodable, printable
from tilldone.system.files import write_atomic
from tilldone.system.repository import Repository
from tilldone.views import advice, ralph_files, summary

CLAUDE_TEXT_LIMIT = 9500  # it cuts what a hook says at 10,000 characters
ADVISED = "chat-polluted"  # in the run's folder, once a fresh conversation was recommended
GO_ON = 'say "Continue the Ralph loop"'
RIGHTS = "The chat does the work, with the permissions that you gave it; the agent only judges."


class HookReply(NamedTuple):
    to_user: str
    to_agent: str = ""
    refused: bool = False  # the user asked for a loop and gets none, so the message is held back


@dataclass
class Chat:
    editor: str
    conversation: str
    folder: str
    payload: Mapping[str, Any]
    news: list[str] = field(default_factory=list)  # for the user

    def answer(self, kind: str, command: ChatCommand | None) -> HookReply | None:
        bound = binding_in(self.folder)
        try:
            return self._act(kind, command, bound)
        except Exception as error:
            said = str(error) if isinstance(error, TilldoneError | OSError) else repr(error)
            if command and command.action != "stop":
                said = _told([f"No loop was started. {said}"])
                if isinstance(error, BadInput | Refused):
                    return HookReply(said, refused=True)
            else:
                said = _told([f"The loop has ended, and the work is not proven. {said}"])
                unbind(self.folder, bound)
            return HookReply(said, self._aloud(said))

    def _act(
        self, kind: str, command: ChatCommand | None, bound: Binding | None
    ) -> HookReply | None:
        if command and command.action != "stop":
            return self._start(command, bound)
        status = self.payload.get("status")
        if not bound or status == "error":
            return None
        state = _state_of(self._store, bound)
        if state and not (command or kind == "closed" or status == "aborted"):
            turn = ChatTurn(bound, self.payload, state)
            if kind == "stop":
                return self._end_turn(bound, state, turn)
            if not turn.interrupted:
                return None
        state = stop(self.folder, bound)
        return HookReply(_ending(state)) if state else None

    @functools.cached_property
    def _store(self) -> Store:
        return Store(Repository.around(Path(self.folder)))

    def _start(self, command: ChatCommand, bound: Binding | None) -> HookReply:
        store = self._store
        active = _state_of(store, bound) if bound else None
        earlier = active or ordering.unfinished(store)
        if command.action == "continue":
            if not earlier:
                raise BadInput('None is unfinished. Say "Start a Ralph loop on this task".')
            return self._take_over(store.find(earlier.id), bound)
        order, task, settings = ordering.order_for(self.editor, Path(self.folder), command)
        here = bound and bound.conversation == self.conversation
        if earlier and earlier.task.goal == task.goal:
            run = store.find(earlier.id)
            paused = not earlier.stop or earlier.stop.reason == "interrupted"
            if (active and here) or (paused and (run.folder / ADVISED).exists()):
                return self._take_over(run, bound)
        if active and not here:
            raise Refused(
                f"Another chat has {active.id} in this folder. To take it over, {GO_ON}. "
                'To end it, say "Stop the Ralph loop".'
            )
        if bound:
            stop(self.folder, bound)
        with running.begun(order, task, settings) as run, Loop(run) as loop:
            loop.observers = [ralph_files.RalphFiles(), self._narrate]
            self.news += [loop.state.id, *summary.briefing(task, settings, RIGHTS)]
            self._narrate(loop.state, loop.state.start)
            try:
                return self._go_on(loop)
            except (BadInput, SetupFailed):
                running.undo(order.repo, run, loop.state)
                raise

    def _take_over(self, run: Run, bound: Binding | None) -> HookReply:
        with self._opened(run) as loop:
            state = loop.state
            ordering.require_keepable(self.editor, state.settings)
            unbind(self.folder, bound)
            if state.stop and state.stop.reason != "interrupted":
                running.keep_loose_edits(loop)
            more = advice.higher_limits(state).get("max_iterations")
            loop.record(ev.Resumed(changed(state.settings, {"max_iter": more} if more else {})))
            (run.folder / ADVISED).unlink(missing_ok=True)
            self.news.append(f"{run.id} goes on in this chat.")
            return self._go_on(loop)

    def _end_turn(self, bound: Binding, state: State, turn: ChatTurn) -> HookReply | None:
        run = self._store.find(bound.run)
        prompt = (run.logs(state.number) / "worker/prompt.md").read_text("utf-8")
        silent = read_claims(turn.message, state.settings.promise, prompt) == Claims()
        if silent and self.payload.get("background_tasks"):
            return None  # it is only waiting for them, and will be woken
        unbind(self.folder, bound)  # so a hook that is killed from here on leaves the chat free
        with self._opened(run) as loop:
            state, workspace = loop.state, loop.workspace
            loop.record(ev.Progress(turn.usage, turn.context))
            worked = working.worked(
                state, workspace, turn.message, prompt, gutter=turn.gutter, reads=turn.reads
            )
            if not bound.briefed and silent and not workspace.work.stage(state.head.tree).changed:
                return self._go_on(loop, turn)  # it may never have seen the task: no attempt yet
            loop.record(worked)
            if state.settings.max_cost and turn.usage.cost is None and not turn.usage.estimated:
                loop.record(ev.Stopped("agent_error", UNPRICED.format("this chat's model")))
            return self._go_on(loop, turn, worked.claims.promised)

    def _go_on(self, loop: Loop, turn: ChatTurn | None = None, promised: bool = False) -> HookReply:
        state = loop.advance(until="work")
        if state.stop:
            said, misled = _ending(state), promised and not state.completed
            return HookReply(said, self._aloud(said) if misled else "", refused=not turn)
        loop.record(ev.StepStarted("work"))
        warnings = [*ordering.judge_trouble(state), *self._pollution(loop, turn)]
        text = encodable(working.prompt_for(state, loop.workspace))
        folder = loop.run.logs(state.number) / "worker"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "prompt.md").write_text(text, "utf-8")
        self._bind(loop, turn, len(text.encode()))
        lead = "\n".join([f"{OURS} {state.id}", *(f"Tell the user: {w}" for w in warnings), ""])
        if self.editor == "claude" and len((lead + text).encode()) > CLAUDE_TEXT_LIMIT:
            file = loop.workspace.notes_file.with_name(f"{state.id}-prompt.md")
            write_atomic(file, text.encode(), sync=False)
            text = f"Your instructions for this iteration are in {file}. Read all of it first."
        return HookReply(_told([*self.news, *warnings]), f"{lead}\n{text}")

    def _pollution(self, loop: Loop, turn: ChatTurn | None) -> Iterator[str]:
        decision = loop.state.last and loop.state.last.decision
        if turn and (turn.full or turn.gutter or (decision and decision.new_approach)):
            (loop.run.folder / ADVISED).touch()
            why = "its context is nearly full" if turn.full else "it is going in circles"
            yield (
                f"A fresh conversation is recommended, because {why}. "
                f"Open a new conversation and {GO_ON}; the work and the notes carry over."
            )

    def _bind(self, loop: Loop, turn: ChatTurn | None, prompt_size: int) -> None:
        state, root = loop.state, Path(loop.state.place.root)
        ralph_files.write_pages(root, ralph_files.pages_of(state))
        logs = (root / ".ralph" / name / "context-log.md" for name in ("tilldone", ""))
        binding = Binding(
            editor=self.editor,
            conversation=self.conversation,
            run=state.id,
            resumes=len(state.resumes),
            seen=str(loop.run.folder / SEEN),
            context_log=str(next(filter(Path.exists, logs), "")),
            transcript_offset=turn.transcript_offset if turn else transcript_end(self.payload),
            tokens=turn.tokens if turn else 0,
            briefed=self.editor == "claude" or turn is not None,
        )
        Path(binding.seen).write_text("")
        binding.note({"kind": "read", "target": "the prompt", "size": prompt_size})
        append(binding.context_log, f"\n## Iteration {state.number}, so far\n\n")
        write_atomic(Path(path_for(self.folder)), json.dumps(vars(binding)).encode(), sync=False)

    def _aloud(self, news: str) -> str:
        """Cursor shows the user nothing of a hook's own, so there the chat must pass it on."""
        ask = "Tell the user this, and do no more work."
        return f"{news}\n\n{ask}" if self.editor == "cursor" else ""

    def _narrate(self, state: State, event: ev.Event) -> None:
        self.news += summary.narration(state, event)

    @contextlib.contextmanager
    def _opened(self, run: Run) -> Iterator[Loop]:
        observers = (ralph_files.RalphFiles(), self._narrate)
        with running.taken_over(run, observers) as loop, self._store.checkout_lock():
            yield loop


def stop(folder: str, bound: Binding) -> State | None:
    """End a chat's loop. Its work stays in the files, and on the run's branch."""
    store = Store(Repository.around(Path(folder)))
    unbind(folder, bound)
    if not _state_of(store, bound):
        return None
    with running.taken_over(store.find(bound.run), [ralph_files.RalphFiles()]) as loop:
        loop.workspace.checkpoint(loop.state.head, f"{bound.run}: unfinished work")
        loop.record(ev.Stopped("interrupted", "The chat was stopped."))
        return loop.state


def _state_of(store: Store, bound: Binding) -> State | None:
    """None once the run was resumed, accepted, discarded or removed from outside the chat."""
    try:
        state = store.find(bound.run).state()
    except BadInput:
        return None
    gone = state.stop or state.accepted or len(state.resumes) != bound.resumes
    return None if gone else state


def _ending(state: State) -> str:
    again = [] if state.completed else [f"To go on in a chat, {GO_ON}."]
    return _told([*summary.summary(state), *again])


def _told(lines: list[str]) -> str:
    return printable(f"{OURS} " + "\n".join(lines).strip())[:CLAUDE_TEXT_LIMIT]
