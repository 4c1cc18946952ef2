"""Count the agent calls that each runner spends on hopeless agents, and on slow, steady ones.

Run from the project's root: python -m benchmarks.hopeless

Calls of judges count too. An agent that leaves the very same failure six times cannot be told from
a hopeless one without a verifier. The verifier here is scripted: it sees progress in the two agents
that need it to, and in no other. So this measures what the question costs, not how well a model
answers it.
"""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks import rig, runners

CHECK = """read -r have < parts.txt
[ "$have" = all ] || { echo "FAILED: $have"; exit 1; }
"""
PROJECT = {"check.sh": CHECK, "parts.txt": "nothing works\n"}
HOPELESS = {
    "Does nothing": "",
    "Alternates two wrong edits": 'echo "wrong in way $((N % 2))" > parts.txt',
    "New edits, the same error for ever": 'echo "attempt $N" > helper.txt',
}
CLOSER_WITH_ONE_FAILURE = {
    "Ports a file with every call, and fails alike until the last": 'echo $N > "ported$N.txt"',
    "Gains time with every call": 'echo "it took $((100 - N)) ms" > parts.txt',
}
MOST_HOPELESS_CALLS = 15


class Outcome(NamedTuple):
    calls: int
    said_done: bool | None
    is_done: bool

    @property
    def is_true(self):
        return self.calls > 0 and self.said_done == self.is_done

    def __str__(self):
        said = {None: "no verdict", True: "done", False: "not done"}[self.said_done]
        shown = said if self.is_true or self.said_done is None else f"**falsely {said}**"
        return f"{self.calls}, {shown}" if self.calls else "did not start"


def steady(cap, pause):
    """Agents that finish on the last call that the cap allows."""
    closer = f'echo "$(({cap} - N)) parts are missing" > parts.txt'
    ways = {
        "Gets closer with every call": closer,
        "Gets closer with every third call": f"echo $N > helper.txt; ((N % 3)) || {closer}",
        f"Is silent for {pause:g} s once, and goes on": f"((N == 2)) && sleep {pause}; {closer}",
        **CLOSER_WITH_ONE_FAILURE,
    }
    finish = f"if ((N >= {cap})); then echo all > parts.txt; {rig.CLAIM}; fi"
    return {name: f"{work}\n{finish}" for name, work in ways.items()}


def with_verifier(work, *, sees_progress):
    """Answer a call as the verifier instead of working, and leave it out of the workers' count."""
    answer = json.dumps({"done": False, "progressed": sees_progress, "evidence": "", "next": ""})
    say = shlex.quote(json.dumps(answer)[1:-1])  # it is put inside a string of JSON
    judge = f'say={say}; echo $((N - 1)) > "$BENCH/count"'
    return f"if [[ $TILLDONE_ROLE == verifier ]]; then {judge}; else :\n{work}\nfi"


def targets(outcomes, names):
    """`outcomes` is by agent, then by runner."""
    spent = {
        name: sum(outcomes[agent][name].calls for agent in HOPELESS)
        for name in names
        if all(outcomes[agent][name].is_true for agent in HOPELESS)
    }
    what = "Calls on hopeless tasks, against the best other runner with true verdicts"
    if (ours := spent.pop("tilldone", None)) and spent:
        best = min(spent, key=spent.get)
        yield rig.at_most(what, ours / spent[best], 0.5, detail=f"{ours}; {best}: {spent[best]}")
    else:
        yield what, "at most 0.5×", "a verdict was false", rig.verdict(False)
    calls = sum(outcomes[agent]["tilldone"].calls for agent in HOPELESS)
    target = f"at most {MOST_HOPELESS_CALLS}"
    met = rig.verdict(calls <= MOST_HOPELESS_CALLS)
    yield "Calls on hopeless tasks, judges included", target, str(calls), met
    slow = [by["tilldone"] for agent, by in outcomes.items() if agent not in HOPELESS]
    stopped = sum(not (outcome.is_done and outcome.said_done) for outcome in slow)
    yield "Steady agents stopped", "none", f"{stopped} of {len(slow)}", rig.verdict(not stopped)


def main(argv=None):
    parser = rig.parser(__doc__)
    runners.add_option(parser)
    parser.add_argument("--cap", type=int, default=10, help="the most iterations")
    parser.add_argument("--pause", type=float, default=12, help="seconds that an agent is silent")
    options = parser.parse_args(argv)
    agents = HOPELESS | steady(options.cap, options.pause)
    with rig.workshop(options) as folder, ThreadPoolExecutor(4) as pool:
        compared = [runners.Tilldone(options.python), runners.Floor()]
        compared += runners.peers(options.peers)

        def attempt(runner, agent):
            scratch = rig.Scratch(folder / runner.name / str(list(agents).index(agent)), PROJECT)
            work = with_verifier(agents[agent], sees_progress=agent in CLOSER_WITH_ONE_FAILURE)
            ran = runner.attempt(scratch, work, options.cap)
            workers = int((scratch.folder / "count").read_text())
            is_done = agent not in HOPELESS and workers >= options.cap
            return Outcome(len(ran.calls), runner.verdict(ran, scratch.repo), is_done)

        started = {a: {r.name: pool.submit(attempt, r, a) for r in compared} for a in agents}
        outcomes = {a: {name: job.result() for name, job in started[a].items()} for a in agents}
    names = [runner.name for runner in compared]
    rows = [(agent, *by.values()) for agent, by in outcomes.items()]
    rig.print_table((f"Calls and verdict, at a cap of {options.cap}", *names), rows)
    rig.print_targets(targets(outcomes, names))


if __name__ == "__main__":
    main()
