"""What the pages say is so, and agrees with the terminal and the report. Agents are scripted."""

import os
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect

from tests.support.plans import meet, row, scripted_agent, table
from tests.support.repos import Repo
from tests.support.scripted import verdict
from tests.support.steering import PROMISE, Turnstile, ok, until

SECRET = "Zq8-made.up"  # short, and a lexer would cut it into several tokens
PLAN = table(
    row("base", verify="test -f base.txt && test ! -f poison"),
    row("clash"),
    row("breaks"),
    row("cheats", verify="sh check.sh"),
    row("capped", cap=1),
    row("circles", verify="cat circles.txt"),
    row("next1", depends="capped"),
    row("next2", depends="next1"),
    row("next3", depends="next2"),
    row("next4", depends="next3"),
)
BASE, CLASH, BREAKS, CHEATS, CAPPED, CIRCLES = (f"RALPH-001.{number}" for number in range(1, 7))


@dataclass
class Morning:
    """A plan that stopped with a task in each kind of trouble. Tests only add steering to it."""

    repo: Repo
    ui: object
    state_dir: str

    def open(self, page, name="RALPH-001"):
        page.goto(self.ui.url(f"/runs/{name}"))


@pytest.fixture(scope="module")
def mornings():
    return []


@pytest.fixture
def morning(mornings, serve_for_long, tmp_path_factory, monkeypatch):
    """The first test to ask makes it, since only a test has an environment of its own."""
    if not mornings:
        repo = night_of_troubles(tmp_path_factory.mktemp("night"))
        mornings.append(Morning(repo, serve_for_long(repo), os.environ["TILLDONE_STATE_DIR"]))
    monkeypatch.setenv("TILLDONE_STATE_DIR", mornings[0].state_dir)
    return mornings[0]


def night_of_troubles(folder):
    repo = Repo.create(folder / "night")
    repo.commit({"Plans.md": PLAN, "shared.txt": "old\n", "check.sh": "test -f fair\n"})
    together = meet(folder / "met", 3)
    after_base = "until git log --all --format=%s | grep -q 'Make base'; do sleep 0.05; done"
    after_base = f"[ $I -gt 1 ] || {{ {together}; (cd {repo.root}; {after_base}); }}"
    agent = scripted_agent(
        folder / "calls",
        base=f'{together}; touch base.txt; echo base > shared.txt; echo "key = $SERVICE_TOKEN '
        'if 1 else None  # <b>" > keys.py',
        clash=f"{after_base}; [ $I -gt 1 ] || echo clash | tee clash.txt > shared.txt",
        breaks=f"{after_base}; touch breaks.txt poison",
        cheats="echo true > check.sh",
        capped="touch other",
        circles="echo $I > scratch",
    )
    env = os.environ | {"SERVICE_TOKEN": SECRET}
    repo.record("run", "Plans.md", "--agent-cmd", agent, "--jobs", "3", env=env)
    return repo


def commands_on(page):
    return page.locator(".commands code").all_text_contents()


def blockers_on(page):
    return page.locator("[id$=-proof] .bullets.bad")


def test_a_tasks_advice_reaches_its_plan(morning, page):
    morning.open(page, CHEATS)
    (allow,) = [line for line in commands_on(page) if "--allow" in line and "check.sh" in line]
    morning.open(page)
    expect(page.locator(".advice")).to_contain_text("cheats: Read the changes to your checks.")
    assert allow in commands_on(page)
    summary = ok(morning.repo, "status")
    printed = [line for line in summary.splitlines() if line.startswith("  tilldone ")]
    assert [line.partition("  # ")[0].strip() for line in printed] == commands_on(page)


def test_each_page_of_a_plan_gives_a_resume_that_does_for_all_its_tasks(morning, page):
    """tests/views/test_advice.py runs it, and sees that it cuts no task short."""
    for name in ("RALPH-001", CAPPED, CIRCLES):
        morning.open(page, name)
        assert "tilldone resume RALPH-001 --max-iter 2" in commands_on(page)


def test_a_task_that_failed_in_the_merge_queue_is_not_done_and_says_why(morning, page):
    morning.open(page, CLASH)
    expect(page.locator(".verdict.bad strong")).to_have_text("Not done")
    expect(blockers_on(page)).to_contain_text("conflicts in shared.txt")
    expect(page.locator(".whole")).to_contain_text("<<<<<<<")
    expect(page.locator("#accept, #revise")).to_have_count(0)
    record = morning.repo.record("status", CLASH)
    assert (record["completed"], record["stop_reason"]) == (False, "stagnation")
    for name in (BREAKS, "RALPH-001"):
        morning.open(page, name)
        expect(blockers_on(page)).to_contain_text("it broke the check of task base")


def test_a_shell_without_the_runs_variables_masks_their_secrets_in_diffs(morning, page, tmp_path):
    masked = "+key = *** if 1 else None  # <b>"
    report = tmp_path / "report.html"
    ok(morning.repo, "report", "-o", report)
    for address in (morning.ui.url("/runs/RALPH-001"), report.as_uri()):
        page.goto(address)
        expect(page.locator('[id="RALPH-001/diff/keys.py"] .add')).to_have_text(masked)
    assert SECRET not in page.locator("body").text_content()
    assert masked in ok(morning.repo, "diff", "1", BASE)
    assert SECRET in morning.repo.git("show", "tilldone/RALPH-001:keys.py")
    journals = [os.path.join(folder, "journal.jsonl") for folder, *_ in os.walk(morning.state_dir)]
    for journal in filter(os.path.exists, journals):
        with open(journal) as file:
            assert SECRET not in file.read()


def test_a_diff_has_syntax_colours_in_light_and_dark(morning, page):
    morning.open(page)
    line = page.locator('[id="RALPH-001/diff/keys.py"] .add')
    expect(line.locator(".c")).to_have_text("# <b>")
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        for part in (line, line.locator(".k").first):
            colours.add(part.evaluate("node => getComputedStyle(node).color"))
    assert len(colours) == 4


def test_steering_is_offered_only_where_it_can_be_heard_and_leaves_a_trace(morning, page):
    morning.open(page, BASE)
    expect(page.locator("#steer")).to_have_count(0)
    refusal = morning.ui.ask(f"/runs/{BASE}", {"action": "steer", "text": "More."})
    assert refusal.status == 409 and "tilldone revise" in refusal.text

    morning.open(page, CLASH)  # its own loop has completed, yet a resume gives it a worker
    page.fill("textarea", "Keep both lines.")
    page.click("#steer")
    expect(page.locator("#toast")).to_contain_text("after `tilldone resume RALPH-001`")
    unheard = page.locator("h3:text('No worker has been told yet') + ul")
    expect(unheard).to_have_text("Keep both lines.")
    morning.open(page)
    expect(unheard).to_have_text("Keep both lines.")
    assert 'No worker has been told: "Keep both lines."' in ok(morning.repo, "status")


def test_blockers_speak_to_the_user_and_a_gutter_has_commands(morning, page):
    morning.open(page, CHEATS)
    expect(blockers_on(page)).to_have_text("Verify passes only with changed checks: check.sh.")
    page.click(f'[id="{CHEATS}/1"] > summary')
    told = page.locator("h3:text('For the next worker') + ul")
    expect(told).to_contain_text("Make the original checks pass")
    for name in ("RALPH-001", CLASH):
        morning.open(page, name)
        assert "your work" not in page.locator("main").inner_text().lower()
    morning.open(page, CIRCLES)
    expect(page.locator(".verdict .badge")).to_have_text("gutter")
    assert {f"tilldone logs {CIRCLES} --verify", 'tilldone sign "TEXT"'} < set(commands_on(page))


def test_a_graph_of_five_columns_is_whole_at_1280_px_and_scrolls_on_a_phone(morning, page):
    page.set_viewport_size({"width": 1280, "height": 800})
    morning.open(page)
    assert len({node.bounding_box()["x"] for node in page.locator(".node").all()}) == 5
    is_whole = "node => node.scrollWidth <= node.clientWidth"
    assert page.locator("#graph-scroll").evaluate(is_whole)
    page.set_viewport_size({"width": 360, "height": 700})
    assert not page.locator("#graph-scroll").evaluate(is_whole)
    assert page.locator("html").evaluate(is_whole)


def test_a_plan_and_its_rows_follow_a_pause_and_a_stop(repo, start, serve, page, tmp_path):
    repo.commit({"Plans.md": table(row("a1", cap=3), row("b1"))})
    gate = Turnstile(tmp_path)
    agent = scripted_agent(tmp_path / "calls", a1=f"{gate.snippet}; echo $I > tried")
    start("run", "Plans.md", "--agent-cmd", agent)
    gate.prompt(1)
    ui = serve()
    page.goto(ui.url("/runs/RALPH-001"))

    def expect_standing(of_the_plan, of_its_first_task):
        expect(page.locator(".verdict strong")).to_have_text(of_the_plan)
        expect(page.locator("#tasks .badge")).to_have_text([of_its_first_task, "waiting"])
        expect(page.locator(".node .state")).to_have_text([of_its_first_task, "waiting"])

    page.click("#pause")
    expect_standing("Pausing", "pausing")
    expect(page.locator("#go_on")).to_be_focused()  # it took the place of the button
    gate.let(1)
    expect_standing("Paused", "paused")
    page.keyboard.press("Enter")
    expect_standing("Running", "running")
    gate.prompt(2)
    page.click("#stop")
    expect_standing("Stopping", "stopping")
    answer = ui.ask("/runs/RALPH-001", {"action": "steer", "text": "Too late."}).text
    assert "No further worker will start" in answer
    gate.let()
    expect_standing("Not done", "interrupted")
    expect(page.locator('[id="RALPH-001-next"]')).to_be_focused()
    assert "a1  interrupted" in ok(repo, "status")


def test_a_live_page_shows_the_workers_edits_and_leaves_a_log_where_it_is_read(
    repo, start, serve, page, tmp_path, monkeypatch
):
    gate = Turnstile(tmp_path)
    monkeypatch.setenv("SERVICE_TOKEN", SECRET)
    agent = f"seq 300; {gate.snippet}; echo $SERVICE_TOKEN > early; echo more; {gate.snippet}"
    start("run", "Go", "--verify", "false", "--agent-cmd", agent)
    gate.prompt(1)
    ui = serve()
    page.goto(ui.url("/runs/RALPH-001"))
    expect(page.locator(".whole")).to_contain_text("No file has changed.")
    page.click('[id="RALPH-001/1"] > summary')
    page.click('[id="RALPH-001/1/worker/transcript.log"] > summary')
    log = page.locator('[id="RALPH-001/1/worker/transcript.log"] > .body')
    expect(log).to_contain_text("300")

    held = []  # the user scrolls up while the longer log is on its way
    page.route("**/transcript.log?*", lambda route: held.append(route), times=1)
    gate.let(1)
    gate.prompt(2)
    answer = ui.ask("/runs/RALPH-001", {"action": "steer", "text": "Go on."})  # so the page changes
    assert "unless the work is done" in answer.text
    until(lambda: page.wait_for_timeout(20) or held)
    log.evaluate("node => node.scrollTop = 100")
    with page.expect_request_finished(lambda request: "transcript.log" in request.url):
        held[0].continue_()
    expect(page.locator(".whole .add")).to_have_text("+***")
    page.wait_for_timeout(200)
    assert log.evaluate("node => node.scrollTop") == 100
    log.evaluate("node => node.scrollTop = node.scrollHeight")
    expect(log).to_contain_text("more")

    monkeypatch.delenv("SERVICE_TOKEN")  # no checkpoint has noted the secret yet
    diff = repo.tilldone("diff")
    assert not diff.stdout and "lacks the run's SERVICE_TOKEN" in diff.stderr


def test_a_comment_on_a_line_is_made_a_change_and_the_task_is_then_accepted_alone(
    repo, serve, page, tmp_path
):
    repo.commit({"Plans.md": table(row("a1"), row("b1"))})
    prompt = tmp_path / "prompt"
    agent = (
        f"case $TILLDONE_ROLE-$TILLDONE_TASK_ID in gate-*) {verdict()};; "
        f"*change*) cat > {prompt}; echo better > a1.txt; {PROMISE};; "
        f"*) seq 3 > $TILLDONE_TASK_ID.txt; {PROMISE};; esac"
    )
    repo.record("run", "Plans.md", "--agent-cmd", agent)
    ui = serve()
    page.goto(ui.url("/runs/RALPH-001.1"))
    page.fill("textarea", "Tidy up.")
    page.get_by_label("Comment on line 2").click()
    page.keyboard.type("Say it in words.\n")
    request = "Tidy up.\na1.txt, line 2: Say it in words."
    expect(page.locator("textarea")).to_have_value(request)
    page.click("#revise")
    expect(page.locator("h3:text('Changes that you asked for') + ul")).to_contain_text("Tidy up.")
    page.goto(ui.url("/runs/RALPH-001"))
    expect(page.locator("#tasks .badge")).to_have_text(["landed"] * 3)
    expect(page.locator("#revise")).to_be_visible()
    assert "a1.txt, line 2: Say it in words." in prompt.read_text()

    page.goto(ui.url("/runs/RALPH-001.1"))
    page.click("#accept")
    expect(page.locator(".verdict .badge")).to_have_text("accepted")
    expect(page.locator("#revise, .diff button")).to_have_count(0)
    assert repo.git("show", "HEAD:a1.txt") == "better" and not repo.git("ls-files", "b1.txt")
    page.goto(ui.url("/runs/RALPH-001"))
    expect(page.locator("#tasks .badge")).to_have_text(["accepted", "landed", "accepted"])
    expect(page.locator(".lead")).to_contain_text("Accepted so far: a1, a1-change-1.")


def test_the_number_is_plotted_with_what_was_kept_and_missed(repo, page, tmp_path):
    repo.commit({"size": "100\n", "measure.sh": "cat size\n"})
    agent = (
        f"case $TILLDONE_ROLE-$TILLDONE_ITERATION in gate-*) {verdict()};; "
        "worker-1) echo 80 > size;; worker-2) echo 90 > size;; worker-3) rm size;; esac"
    )
    flags = ("--minimize", "sh measure.sh", "--verify", "test -f size", "--allow", "size")
    repo.record("run", "Shrink it", *flags, "--agent-cmd", agent, "--max-iter", "3")
    ok(repo, "report", "-o", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".number .kept title")).to_have_text(["base: the base", "1: 80, kept"])
    expect(page.locator(".number .missed title")).to_contain_text("2: 90, not kept")
    expect(page.locator(".number .failed title")).to_contain_text("verify fails")
    tops = [dot.bounding_box()["y"] for dot in page.locator(".number circle").all()]
    assert tops[0] < tops[2] < tops[1]
    expect(page.locator(".legend")).to_contain_text("baseline 100")
    expect(page.locator(".whole .add")).to_have_text("+80")
    expect(page.locator("[id$=-proof] .proof li").first).to_contain_text("held")
