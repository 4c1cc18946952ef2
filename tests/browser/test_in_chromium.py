"""The pages as a user meets them. Every agent here is scripted."""

import json
import shlex
import signal

from playwright.sync_api import expect

from tests.support.plans import row, scripted_agent, table

DONE = 'echo made > made.txt; echo "Made it. <promise>COMPLETE</promise>"'
MARKUP = "</title></svg></pre></script><img src=x onerror=window.ran=1><i class=planted>"


def task(agent, *args, goal="Make the file"):
    return ("run", goal, "--verify", "cat made.txt", "--agent-cmd", agent, *args)


def unfold(page, *parts):
    for part in parts:
        page.click(f'[id="RALPH-{part}"] > summary')
    return page.locator(f'[id="RALPH-{parts[-1]}"]')


def waiting_for(file):
    return f"for _ in $(seq 2400); do [ -e {file} ] && break; sleep 0.05; done"


def test_the_morning_review_ends_in_accepting_the_work(repo, serve, page):
    repo.record(*task(DONE))
    page.goto(serve().url())
    page.click("text=Make the file")
    expect(page.locator(".verdict strong")).to_have_text("Done")
    expect(page.locator(".proof li", has_text="clean checkout")).to_contain_text("held")
    expect(page.locator(".whole .add")).to_have_text("+made")
    expect(page.locator(".commands")).to_contain_text("tilldone accept RALPH-001")
    expect(unfold(page, "001/1", "001/1/worker/prompt.md")).to_contain_text("Make the file")
    expect(unfold(page, "001/1/verify.log").locator("pre")).to_have_text("made")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    repo.write({"made.txt": "mine\n"})
    page.click("#accept")
    expect(page.locator("#toast.bad")).to_contain_text("made.txt")
    assert repo.read("made.txt") == "mine\n"
    repo.write({"made.txt": None})
    page.click("#accept")
    expect(page.locator(".verdict .badge")).to_have_text("accepted")
    expect(page.locator("#accept")).to_have_count(0)
    assert repo.git("show", "HEAD:made.txt") == "made"


def test_a_live_page_keeps_what_is_open_and_typed_and_can_steer_and_stop(
    repo, start, serve, page, tmp_path
):
    go = f"{tmp_path}/go$TILLDONE_ITERATION"
    agent = f"echo Starting.; {waiting_for(go)}; echo {go} > tried; echo Ending."
    ui = serve()
    page.goto(ui.url())
    runner = start(*task(agent))
    page.click("text=Make the file")  # the list is live too
    transcript = unfold(page, "001/1", "001/1/worker/transcript.log").locator("pre")
    expect(transcript).to_have_text("Starting.")
    page.click("textarea")
    page.keyboard.type("use the exis")

    (tmp_path / "go1").touch()
    expect(page.locator('[id="RALPH-001/2"]')).to_contain_text("working")
    expect(transcript).to_contain_text("Ending.")
    expect(transcript).to_be_visible()
    expect(page.locator(".whole")).to_contain_text("go1")
    page.keyboard.type("ting parser")  # the box still has the focus
    page.click("text=Steer and restart")
    expect(page.locator(".bullets", has_text="use the existing parser")).to_be_visible()
    expect(page.locator("textarea")).to_have_value("")
    expect(unfold(page, "001/2")).to_contain_text("earlier try 1")
    expect(unfold(page, "001/2/worker/prompt.md")).to_contain_text("use the existing parser")

    page.click("#stop")
    expect(page.locator("text=It will stop after this iteration.").first).to_be_visible()
    expect(page.locator("#go_on")).to_be_visible()
    (tmp_path / "go2").touch()
    expect(page.locator(".verdict .badge")).to_have_text("interrupted")
    runner.wait(60)
    assert repo.record("status")["iterations"] == 2

    ui.process.send_signal(signal.SIGINT)
    assert ui.process.wait(60) == 0
    expect(page.locator("#offline")).to_be_visible()


def test_a_plan_has_a_graph_and_a_page_per_task_and_markup_stays_text(repo, serve, page, tmp_path):
    plan = table(row("a1"), row("b1", depends="a1", cap=1), row("c1", depends="a1, b1"))
    repo.commit({"Plans.md": plan.replace("Make a1", MARKUP)})
    said = f"echo '{MARKUP}' | tee a1.txt '<i class=planted>'"
    agent = scripted_agent(tmp_path / "calls", a1=said, b1="true")
    repo.record("run", "Plans.md", "--agent-cmd", agent)
    page.goto(serve().url("/runs/RALPH-001"))
    expect(page.locator(".node .state")).to_have_text(["landed", "failed", "blocked"])
    expect(page.locator(".edge")).to_have_count(3)
    lefts = [node.bounding_box()["x"] for node in page.locator(".node").all()]
    assert lefts == sorted(set(lefts))
    expect(page.locator(".node title").first).to_have_text(MARKUP)
    expect(page.locator(".whole")).to_contain_text(MARKUP)
    assert page.locator("img, .planted").count() == 0

    page.locator(".node").first.click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(unfold(page, "001.1/1", "001.1/1/worker/transcript.log")).to_contain_text(MARKUP)
    assert page.locator("img, .planted").count() == 0
    expect(page.locator("#accept")).to_have_text("Accept this task")

    assert repo.tilldone("report", "--output", tmp_path / "plan.html").returncode == 0
    page.goto((tmp_path / "plan.html").as_uri())
    page.locator(".node").first.click()
    expect(page.locator("h1", has_text=MARKUP)).to_be_visible()
    assert page.locator("img, .planted").count() == 0


def test_a_report_holds_the_judges_evidence_and_needs_nothing_else(repo, page, tmp_path):
    review = {"done": True, "progressed": True, "evidence": "I read the file.", "next": ""}
    verdict = {"verdict": "REJECTED", "tests_pass": True, "goal_met": False}
    verdict |= {"evidence": "It is too short.", "blockers": ["Write more."]}
    review, verdict = (shlex.quote(json.dumps(answer)) for answer in (review, verdict))
    agent = (
        f"case $TILLDONE_ROLE in verifier) echo {review};; gate) echo {verdict};; *) {DONE};; esac"
    )
    repo.record(*task(agent, "--fierce", "--max-iter", "1"))
    report, requests = tmp_path / "new folder" / "report.html", []
    assert repo.tilldone("report", "RALPH-001", "--output", report).returncode == 0
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    expect(page.locator(".verdict strong")).to_have_text("Not done")
    expect(page.locator('[id="RALPH-001-proof"] .bullets.bad')).to_contain_text("Write more.")
    expect(unfold(page, "001/1").locator(".judge p")).to_have_text(
        ["I read the file.", "It is too short."]
    )
    expect(unfold(page, "001/1/diff").locator(".add")).to_be_visible()
    expect(page.locator(".plot")).to_have_count(2)
    assert page.evaluate("getComputedStyle(document.body).margin") == "0px"  # its style is allowed
    assert page.locator("script, form, button, [data-src], a[href]").count() == 0
    assert requests == [report.as_uri()]
