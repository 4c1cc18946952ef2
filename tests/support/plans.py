"""Small plans, and a scripted agent that runs a shell snippet per task."""

import shlex

HEADER = "| Task | Description | DoD | Depends | Status |\n|---|---|---|---|---|\n"


def row(name, *, verify=None, depends="-", status="cc:TODO", mark=" [ralph]", cap=None):
    """By default the task is to create the file NAME.txt."""
    text = f"| {name} | Make {name}{mark} | {name} is made | {depends} | {status} |\n"
    if verify != "":
        text += f"Verify: {verify or f'test -f {name}.txt'}\n"
    return text + (f"MaxIter: {cap}\n" if cap else "")


def table(*rows):
    return "# Plan\n\n" + HEADER + "".join(rows)


def scripted_agent(calls, default='echo made > "$T.txt"', **snippets):
    """Logs each call to `calls` as TASK:ITERATION, runs that task's snippet, then promises."""
    cases = "".join(f"{name}) {snippet};; " for name, snippet in snippets.items())
    return (
        f"T=$TILLDONE_TASK_ID; I=$TILLDONE_ITERATION; echo $T:$I >> {shlex.quote(str(calls))}; "
        f'case $T in {cases} *) {default};; esac; echo "<promise>$TILLDONE_PROMISE</promise>"'
    )


def meet(folder, count):
    """A snippet that waits until `count` tasks have come to it, so they must run side by side."""
    return (
        f"mkdir -p {folder}; touch {folder}/$T; for _ in $(seq 600); do "
        f"[ $(ls {folder} | wc -l) -ge {count} ] && break; sleep 0.05; done; "
        f"[ $(ls {folder} | wc -l) -ge {count} ] || exit 1"
    )
