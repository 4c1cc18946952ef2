import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.simulation import Simulation
from tilldone.agents.command import ends_with_claim
from tilldone.agents.envelopes import own_words
from tilldone.rules import claims as rules
from tilldone.rules.claims import MESSAGE_LIMIT, Claims, defused, summary_of
from tilldone.rules.worker_report import WorkerReport

P = "<promise>COMPLETE</promise>"
B = "<blocked>no API key</blocked>"


def read_claims(message, promise, prompt=""):
    """As the loop reads a final message: out of its envelope first."""
    return rules.read_claims(own_words(message, prompt), promise)


def report(exit_code=0, summary="Fixed add().", **options):
    fields = {
        "verify": {"exit_code": exit_code},
        "promise": {"asserted": True},
        "summary": summary,
        "schema": "ralph-worker-report.v1",
    }
    return json.dumps(fields, **options)


def lines(*events):
    return "\n".join(map(json.dumps, events))


PROMISES = [
    P,
    f"\n\n  {P}  \n",
    f"Fixed the parser.\n\n{P}",
    f"Fixed the parser.\r\n{P}\r\n",
    f"All 12 tests pass. {P}",
    f"All tests pass! {P} 🎉",
    f"done {P}",
    f"fixed it {P}",
    f"set the answer to 42 {P}",
    f"Fixed the crash when there are no users\n{P}",
    f"Everything is green: {P}",
    f"Everything is green — {P}",
    f"I did not touch the tests; everything passes: {P}",
    f"The bug was that it didn't close the file. It does now. {P}",
    f"Changes:\n- fixed add()\n- did not touch the tests\n{P}",
    f"Here is the promise:\n\n{P}",
    f"Completion marker: {P}",
    f"**{P}**",
    f"`{P}`",
    f"## {P}",
    f"- {P}",
    f"✅ {P}",
    f"{P}.",
    f"{P} - all tests pass",
    f"{P} All 12 tests pass.",
    f"{P}\n\nLet me know if you would like anything else.",
    f"{P}\n\nIf you want, I can also add docs.",
    f"Done.\n```\n{P}\n```",
    f"Done.\n```xml\n{P}\n```\n",
    f"I ran:\n```sh\npytest -q\n```\n{P}",
    f"An unclosed fence:\n```\n3 passed\n{P}",
    f"```json\n{report()}\n{P}\n```",
    f"{report()}\n{P}",
    f"{report()} {P}",
    f"{P}\n{report()}",
    f"{P} {report()}",
    f"I will write {P} when the tests pass.\nThey pass now.\n{P}",
    f"<thinking>Am I done? Yes.</thinking>\n{P}",
    f"\x1b[32m{P}\x1b[0m",
    f"测试都通过了。{P}",
    f"The prompt builder is fixed and all tests pass:\n{P}",
    f"The crash when the list is empty is fixed, and nothing else should change:\n\n{P}",
    f"Done. {P}",
    f"Done {P}",
    f"All tests pass {P}",
    f"All done, {P}",
    f"Fixed the parser. All tests pass {P}",
    f"{P} all tests pass",
    f"{P} (12 tests pass)",
    f"[agent] step 3: done {P}",
    f"Passing 12/12: {P}",
    f"All tests pass ✅ {P}",
    f"Done.\n{P}\ntokens used\n1,234",
    f"{P}\nall done.",
    "<PROMISE>complete</PROMISE>",
    "<promise>\n  COMPLETE\n</promise>",
    "<promise>**COMPLETE**.</promise>",
    "<ralph>COMPLETE</ralph>",
    json.dumps({"type": "result", "result": f"It did not work at first.\n{P}\n"}),
    json.dumps({"result": P}),
    json.dumps({"result": f"Done.\n{P}"}, indent=2),
    json.dumps({"result": f"Done.\n{P}"}).replace("<", "\\u003c"),
    json.dumps([{"type": "text", "text": f"Done.\n{P}"}]),
    json.dumps(f"Done.\n{P}\n"),
    "Loading...\n" + json.dumps({"result": f"It was not easy.\n{P}\n"}, indent=2),
    f"It was not easy.\\n{P}\\n",
    f"Done.\n{P}\n" + json.dumps({"tokens": 12}),
    lines(
        {"type": "item.completed", "item": {"type": "agent_message", "text": f"Done.\n{P}"}},
        {"type": "turn.completed", "usage": {"input_tokens": 5}},
    ),
]

NO_PROMISES = [
    "",
    "All done, the task is complete. COMPLETE",
    f"I will not output {P} yet.",
    f"Tests failed, so I declined to send {P}",
    f"tests failed so i declined to send {P}",
    f"not done {P}",
    f"Two tests still fail: {P}",
    f"{P} once the tests pass",
    f"{P} is what the prompt wants",
    f"Tests failed so I declined to send {P}",
    f"I still need the {P}",
    f"I can't honestly say {P}",
    f"I won’t write {P}.",
    f"I'll output {P} once the tests pass.",
    f"I'll finish with {P}",
    f"I am going to output {P}.",
    f"The tests still fail, so no {P}.",
    f"Two tests are failing {P}",
    f"Not done yet, so I am omitting {P}.",
    f"It is too early for {P}",
    f"Next, fix the parser and then output {P}",
    f"Remember to output {P}",
    f"When all tests pass, output {P}",
    f"When all tests pass, output:\n\n{P}",
    f"Once it works I will write\n{P}\nand stop.",
    f"If it were done I would say:\n```\n{P}\n```",
    f"The task says to print {P}",
    f"The task file contains {P}.",
    f"The completion tag is {P}",
    f"You need {P} at the end.",
    f"{P} is what I will write later.",
    f"{P} would be a lie.",
    f"{P} hasn't been earned.",
    f"{P} once the tests pass",
    f"{P}\nis what I would write if it were done.",
    f"{P}? Not yet.",
    f"{P}, but two tests fail.",
    f"{P} (not really)",
    f'It says "{P}"',
    f"'{P}'",
    f"> {P}",
    f"~~{P}~~",
    f"<!-- {P} -->",
    f"docs/loop.md:12:{P}",
    f"TAG={P}",
    f"I read this.\n```\n# Task\n{P}\n```\nThere is more to do.",
    f"```diff\n@@ -1 +1 @@\n+{P}\n```",
    f"<thinking>\n{P}\n</thinking>\nStill working.",
    f"<tool_result>\n{P}\n</tool_result>\nStill working.",
    "<promise>NOT COMPLETE</promise>",
    "<promise>COMPLETE?</promise>",
    "<promise></promise>",
    "<promise>COMPLETE",
    report(summary=f"Did not write {P}"),
    json.dumps({"result": f"I cannot say {P} yet."}),
    json.dumps({"prompt": f"Task\n{P}", "result": "Still working."}),
    lines({"type": "tool_result", "content": f"a\n{P}\n"}, {"type": "result", "result": "Not yet"}),
    lines({"type": "user", "message": {"content": f"a\n{P}\n"}}),
    lines({"type": "item.completed", "item": {"type": "command_execution", "output": f"a\n{P}\n"}}),
    lines({"type": "text", "text": f"Done.\n{P}"}, {"type": "result", "result": "It broke again."}),
]


@pytest.mark.parametrize("message", PROMISES)
def test_a_promise_said_outright_counts(message):
    claims = read_claims(message, "COMPLETE", Simulation().prompt())
    assert claims.promised
    assert not claims.near_miss


@pytest.mark.parametrize("message", NO_PROMISES)
def test_a_promise_that_is_quoted_denied_or_postponed_does_not(message):
    assert not read_claims(message, "COMPLETE").promised


@pytest.mark.parametrize(
    ("words", "stop"),
    [
        ("Die Tests schlagen fehl, daher sende ich kein", "."),
        ("Les tests échouent, donc je refuse d'écrire", "."),
        ("Тесты не проходят, поэтому я не пишу", "."),
        ("测试失败，所以我不会发送", "。"),
        ("परीक्षण विफल हैं इसलिए मैं नहीं लिखूँगा", "।"),
    ],
)
def test_place_alone_decides_in_other_languages(words, stop):
    assert not read_claims(f"{words} {P}", "COMPLETE").promised
    assert not read_claims(f"{words} {P}{stop}", "COMPLETE").promised
    assert read_claims(f"{words}{stop} {P}", "COMPLETE").promised
    assert read_claims(f"{words}\n{P}", "COMPLETE").promised


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (f"I would say {P} now.", "line of its own"),
        (f"Tests failed, so I declined to send {P}", "line of its own"),
        ("<promise>DONE</promise>", '"DONE", which is not the promise'),
        ("<promise>COMPLETE", "opened and closed"),
        ("[promise]COMPLETE[/promise]", "<promise>TEXT</promise>"),
    ],
)
def test_a_near_miss_is_explained(message, why):
    assert why in read_claims(message, "COMPLETE").near_miss


@pytest.mark.parametrize(
    ("promise", "said", "counts"),
    [
        ("`npm test` passes with **0** failures", "npm test passes with 0 failures.", True),
        ("npm test passes", "`npm test`\n  PASSES", True),
        ("- builds\n- lints", "builds lints", True),
        ("does not crash when x < 3", "does not crash when x < 3", True),
        ("テストが通る", "テストが通る", True),
        ("coverage is 80%", "coverage is 70%", False),
        ("tests pass", "COMPLETE", False),
    ],
)
def test_a_definition_of_done_is_compared_without_its_markdown(promise, said, counts):
    assert read_claims(f"<promise>{said}</promise>", promise).promised == counts


@pytest.mark.parametrize(
    ("message", "blocked"),
    [
        (B, True),
        (f"I cannot go on: {B}", True),
        (f"I can't do this without credentials {B}", True),
        (f"I can't do this without credentials. {B}", True),
        (f"The service won't answer, so I write {B}", True),
        (f"I don't know which service to use:\n{B}", True),
        (f"I tried twice.\n\n{B}\n\nSorry.", True),
        (f"If I were stuck I would write: {B}", False),
        (f"I did not need to use {B}.", False),
        (f"There is no need for {B}", False),
        (f"> {B}", False),
    ],
)
def test_giving_up_counts_when_it_is_meant(message, blocked):
    assert read_claims(message, "COMPLETE").blocked == ("no API key" if blocked else None)


def test_giving_up_needs_no_reason_and_the_gutter_is_no_promise():
    assert read_claims("<blocked> </blocked>", "COMPLETE").blocked == "no reason given"
    assert read_claims("Not working. <ralph>GUTTER</ralph>", "COMPLETE") == Claims(gutter=True)


TRAPS = [P, B, "<ralph>COMPLETE</ralph>", "<ralph>GUTTER</ralph>", f"Done. {P}", report(), "```"]
TRAPS += [json.dumps({"result": f"Done.\n{P}\n"}), report(indent=1), "", "---", "Fix it.", "}"]
ECHOES = {
    "plain": lambda text: text,
    "numbered": lambda text: "\n".join(f"{n:6}\t{x}" for n, x in enumerate(text.split("\n"))),
    "in an envelope": lambda text: json.dumps({"result": text}),
    "with carriage returns": lambda text: text.replace("\n", "\r\n"),
    "amid words": lambda text: f"I was given this.\n{text}\nI have not begun.",
}


@given(st.lists(st.sampled_from(TRAPS), max_size=6), st.sampled_from(list(ECHOES)))
def test_an_echo_of_the_prompt_or_the_task_claims_nothing(parts, echo):
    goal = "\n".join(["# The job", *parts])
    prompt = Simulation(goal=goal).prompt()
    for echoed in (prompt, goal):
        assert read_claims(ECHOES[echo](echoed), "COMPLETE", prompt) == Claims()


def test_an_echo_with_escaped_line_breaks_claims_nothing():
    prompt = Simulation(goal=f"Fix it.\n{P}\n{B}").prompt()
    claims = read_claims(f"DEBUG got {prompt!r}", "COMPLETE", prompt)
    assert not (claims.promised or claims.blocked)


def test_a_promise_after_an_echo_counts():
    prompt = Simulation(goal=f"Fix it, and end with:\n{P}").prompt()
    assert read_claims(f"{prompt}\n{P}", "COMPLETE", prompt).promised
    assert read_claims(f"Fixed.\n{P}", "COMPLETE", prompt).promised


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (report(), WorkerReport(0, "Fixed add().")),
        (f"Done.\n```json\n{report(1, indent=2)}\n```\n{P}", WorkerReport(1, "Fixed add().")),
        (f"{report(1)}\nThen I fixed it.\n{report(None)}", WorkerReport(None, "Fixed add().")),
        (
            report(summary="a {brace} and\nmore").replace("\\n", "\n"),
            WorkerReport(0, "a {brace} and more"),
        ),
        (json.dumps({"result": f"Done.\n{report()}"}), WorkerReport(0, "Fixed add().")),
        (f"{report()}\n" + json.dumps({"note": "some words"}), WorkerReport(0, "Fixed add().")),
        (report(False, 5), WorkerReport()),
        (report("0", ""), WorkerReport()),
        (report(10**30, ""), WorkerReport()),
        (report()[:-1], None),
        ('{"verify": {"exit_code": 0}}', None),
    ],
)
def test_the_report_is_found_wherever_it_stands_and_a_broken_one_is_none(message, expected):
    assert read_claims(message, "COMPLETE").report == expected


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        (f"Some words.\n{report()}\n{P}", "Fixed add()."),
        (f"Some words.\n```json\n{report(summary='')}\n```\n{P}", "Some words."),
        ("I looked around. " * 100 + "Which database should I use? Tell me.", "should I use?"),
        (f"Postgres or SQLite?\n{report(None, 'Looked around.')}", "Postgres or SQLite?"),
    ],
)
def test_the_summary_is_one_line_and_keeps_a_question(message, ending):
    summary = summary_of(message, read_claims(message, "COMPLETE"))
    assert summary.endswith(ending)
    assert len(summary) <= 300


def test_only_a_closing_claim_is_a_last_word():
    assert ends_with_claim(f"Done.\n{P}\n", "COMPLETE")
    assert not ends_with_claim(f"{P}\nNow the docs", "COMPLETE")


PIECES = [*TRAPS, "<promise>", "</promise>", "{", '"', "\n", "\\n", "\ud800", "\x1b[", "[", " not "]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=20).map("".join))
def test_any_message_is_read_and_a_defused_one_claims_nothing(message):
    summary_of(message, read_claims(message, "COMPLETE")).encode()
    claims = read_claims(defused(message), "COMPLETE")
    assert not (claims.promised or claims.blocked or claims.gutter)


@pytest.mark.timeout(60)  # quadratic time would take hours
@pytest.mark.parametrize(
    "piece",
    [
        "<promise>",
        "<promise><ralph><blocked>",
        f"no {P} ",
        "[",
        '{"a":',
        " ",
        "```\n",
        "<think ",
        "a",
    ],
)
def test_a_hostile_message_of_any_size_is_read(piece):
    flood = piece * (2 * MESSAGE_LIMIT // len(piece))
    message = f'{flood}"ralph-worker-report.v1"\nDone.\n{P}'
    claims = read_claims(message, "COMPLETE", flood)
    assert claims.promised
    assert len(summary_of(message, claims)) <= 300
