from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.agents.faults import classify, reset_time

NOW = datetime(2026, 12, 25, 12, tzinfo=UTC).timestamp()


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Not logged in · Please run /login", "fatal"),
        ("unexpected status 401 Unauthorized", "fatal"),
        ("Missing environment variable: `KEY`.", "fatal"),
        ("Your access token could not be refreshed. Please sign in again.", "fatal"),
        ("Credit balance is too low", "capped"),
        ("Quota exceeded. Check your plan and billing details.", "capped"),
        ("Quota exceeded.", "capped"),
        ("API Error: Usage credits required for 1M context", "capped"),
        ("You've hit your usage limit. It will reset when your monthly cycle ends.", "capped"),
        ("You've hit your usage limit. Set a Spend Limit to go on.", "capped"),
        ("You have no quota left for premium requests", "capped"),
        ("You've hit your limit · resets 8pm (UTC) · or raise your spend limit", "limit"),
        ("Your account has been deactivated", "fatal"),
        ("API Error: this request appears to violate our Usage Policy", "fatal"),
        ("Cannot use this model: x", "fatal"),
        ("Error: [resource_exhausted]", "limit"),
        ("API Error: the response exceeded the output token maximum", None),
        ("There's an issue with the selected model (x).", "fatal"),
        ("Quota exceeded for metric: requests per minute", "limit"),
        ("API Error: Request rejected (429)", "limit"),
        ("exceeded retry limit, last status: 429", "limit"),
        ("You’ve hit your usage limit. Try again in 2 days.", "limit"),
        ("You've hit your 5-hour limit · resets 8pm (UTC)", "limit"),
        ("We’re currently experiencing high demand", "outage"),
        ("unexpected status 529", "outage"),
        ("stream disconnected before completion", "outage"),
        ("Prompt is too long", "overflow"),
        ("Context limit reached", "overflow"),
        ("Codex ran out of room in the model's context window", "overflow"),
        ("API Error: 400 a tool's input was malformed", None),
        ("Segmentation fault", None),
    ],
)
def test_errors_are_sorted_by_what_can_help(text, kind):
    fault = classify(text, None, "Log in")
    assert (fault and fault.kind) == kind


@pytest.mark.parametrize(
    ("text", "until"),
    [
        ("Claude AI usage limit reached|1760000400", 1760000400),
        ("resets 7pm (Asia/Tokyo)", utc(2026, 12, 26, 10)),
        ("resets 8pm (Europe/Berlin)", utc(2026, 12, 25, 19)),
        ("resets 12am (UTC)", utc(2026, 12, 26)),
        ("resets 11:59am (UTC)", NOW - 60),
        ("resets Dec 26, 3:46pm (UTC)", utc(2026, 12, 26, 15, 46)),
        ("resets Jan 2 at 4pm (America/Recife)", utc(2027, 1, 2, 19)),
        ("try again at Dec 26th, 2026 3:46 PM.", datetime(2026, 12, 26, 15, 46).timestamp()),
        ("try again in 2 days 17 hours 14 minutes.", NOW + 2 * 86400 + 17 * 3600 + 14 * 60),
        ("Please retry in 1m30.5s", NOW + 90.5),
        ("resets 7pm (Middle/Earth)", None),
        ("resets Feb 31, 7pm (UTC)", None),
        ("try again later", None),
    ],
)
def test_the_end_of_a_limit_is_read_in_each_wording(text, until):
    assert reset_time(text, NOW) == until


WORDS = ["usage limit", "resets ", "try again in ", "Dec ", "(", ")", "/", "pm", ":", ".", " ", "s"]


@given(st.lists(st.sampled_from(WORDS) | st.integers(0, 10**4).map(str) | st.text(max_size=3)))
def test_any_text_with_status_429_is_a_limit(parts):
    assert classify("".join(parts), 429, "Log in").kind == "limit"
