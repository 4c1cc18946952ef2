"""The server's guards and bounds, and what a report leaves out. Every agent here is scripted."""

import html
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.browser import copy_run, stretch

DONE = 'echo made > made.txt; echo "<promise>COMPLETE</promise>"'
RUN, STEER = "/runs/RALPH-001", {"action": "steer", "text": "Try harder."}


def run(repo, agent="echo 1 > tried; echo Tried.", *args):
    verify = ("--verify", "cat made.txt", "--max-iter", "1")
    return repo.record("run", "Make the file", *verify, "--agent-cmd", agent, *args)


def report(repo, tmp_path):
    done = repo.tilldone("report", "--output", tmp_path / "report.html")
    assert done.returncode == 0, done.stderr
    return (tmp_path / "report.html").read_text()


def test_only_its_own_pages_with_its_token_are_answered(repo, serve, first_run):
    run(repo)
    ui, other = serve(), serve()
    for path in ("/", "/events", RUN, f"{RUN}/diff", "/nothing"):
        for wrong in ("", other.token, ui.token[:-1], "%C3%A9%FF"):
            assert ui.ask(path, token=wrong).status == 403
        assert ui.ask(path, Host=f"example.invalid:{ui.port}").status == 403
        assert ui.ask(path, Origin="http://example.invalid").status == 403
    for origin in (None, "null", f"http://127.0.0.1:{other.port}"):
        assert ui.ask(RUN, STEER, Origin=origin).status == 403
    assert ui.ask(RUN, STEER, token="").status == 403
    assert not list(first_run().glob("inbox/*"))

    page = ui.ask(RUN, Host=f"localhost:{ui.port}")
    assert page.status == 200 and page.getheader("Referrer-Policy") == "no-referrer"
    policy = page.getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "after `tilldone resume RALPH-001`" in ui.ask(RUN, STEER).text
    assert len(list(first_run().glob("inbox/*"))) == 1

    for wish, status, said in [
        ({"action": "accept"}, 409, "did not complete"),
        ({"action": "stop"}, 409, "not running"),
        ({"action": "steer", "text": " "}, 409, "Say what"),
        ({"action": "steer", "text": "x" * 70_000}, 413, "bytes"),
        ({"action": "discard"}, 400, "cannot be read"),
    ]:
        answer = ui.ask(RUN, wish)
        assert answer.status == status and said in answer.text
    for path in ("/runs/RALPH-002", f"{RUN}.1", f"{RUN}/1/../../journal.jsonl", f"{RUN}/9/diff"):
        assert ui.ask(path).status == 404
    busy = repo.tilldone("ui", "--port", ui.port)
    assert busy.returncode == 3 and "Choose another" in busy.stderr


def test_ctrl_c_lets_an_accept_finish(repo, serve, tmp_path):
    hold, proving = tmp_path / "hold", tmp_path / "proving"
    verify = f"while [ -e {hold} ]; do touch {proving}; sleep 0.05; done; cat made.txt"
    assert run(repo, DONE, "--verify", verify)["completed"]
    repo.commit({"other.txt": "The branch moves, so the work is proven again.\n"})
    hold.touch()
    ui = serve()
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(ui.ask, RUN, {"action": "accept"})
        while not (proving.exists() or answer.done()):
            time.sleep(0.05)
        ui.process.send_signal(signal.SIGINT)
        hold.unlink()
    assert proving.exists() and "Accepted" in answer.result().text
    assert ui.process.wait(60) == 0 and repo.git("show", "HEAD:made.txt") == "made"


def test_bad_arguments_are_named(repo, tmp_path):
    assert "no runs yet" in repo.tilldone("report", "--output", tmp_path / "r.html").stderr
    assert "no run called '7'" in repo.tilldone("ui", "7").stderr


def test_unreadable_journals_do_not_break_a_long_list(repo, serve, first_run):
    run(repo)
    copy_run(first_run(), 1000)
    journals = {n: first_run().with_name(f"RALPH-{n}") / "journal.jsonl" for n in (997, 998, 999)}
    journals[999].write_text("rubbish\nmore\n")
    lines = journals[998].read_text().splitlines(keepends=True)
    journals[998].write_text("".join(line for line in lines if '"worked"' not in line))
    journals[997].unlink()
    journals[997].mkdir()
    ui = serve()
    page = ui.ask("/").text
    assert re.findall(r'<a id="RALPH-(\d+)"', page) == [str(n) for n in range(1000, 950, -1)]
    assert page.count(">unreadable<") == 3 and "Older" in page
    last = ui.ask("/", query="&page=19").text
    assert 'id="RALPH-001"' in last and "Older" not in last
    for _ in range(2):
        assert "Lines are missing" in ui.ask("/runs/RALPH-998").text


def test_secrets_the_holdout_and_linked_files_are_not_shown(repo, serve, tmp_path, monkeypatch):
    (tmp_path / "private").write_text("a private file")
    secret, holdout = "dummy-0123456789abcdef", "echo hidden-$((6*7))"
    link = f'ln -sf {tmp_path}/private "$TILLDONE_PROMPT_FILE"'
    agent = f"{link}; echo {secret} '{holdout}' | tee leak.txt; {DONE}"
    assert run(repo, agent, "--holdout", holdout)["proof"]["holdout"] == "held"
    monkeypatch.setenv("SOME_API_KEY", secret)  # only now, so the stored logs hold it
    shared = report(repo, tmp_path)
    assert "+*** [the holdout]" in shared
    assert not any(text in shared for text in (secret, "hidden-", "a private file", "token="))
    ui = serve()
    for part in ("diff", "1/diff", "1/worker/transcript.log"):
        text = ui.ask(f"{RUN}/{part}").text
        assert "***" in text and secret not in text
    assert ui.ask(f"{RUN}/1/worker/prompt.md").status == 404


def test_a_long_run_is_served_in_pieces_and_its_report_is_bounded(repo, serve, first_run, tmp_path):
    run(repo)
    stretch(first_run(), 120, log_bytes=200_000)
    ui, log = serve(), f"{RUN}/120/worker/transcript.log"
    page = ui.ask(RUN).text
    assert page.count('class="step"') == 121 and "line 1999" not in page
    pieces, query = [], ""
    while query is not None:
        text = html.unescape(ui.ask(log, query=query).text)
        pieces.insert(0, re.search(r"<pre>(.*)</pre>", text, re.S)[1])
        query = (found := re.search(r"\?(end=\d+)", text)) and f"&{found[1]}"
    assert len(pieces) == 4
    assert "".join(pieces) == (first_run() / "logs/0120/worker/transcript.log").read_text()
    shared = report(repo, tmp_path)
    assert len(shared) < 4_000_000 and "Left out, to keep" in shared and "Try 1." in shared
