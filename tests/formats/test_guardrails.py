import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.formats.guardrails import (
    HEADER,
    append_signs,
    parse_signs,
    read_people_text,
    render_sign,
)
from tilldone.rules.task import Sign

SIGN = Sign("Migrate first", "A new column", "Add the migration", "Iteration 4")


@pytest.mark.parametrize(
    "text",
    [
        render_sign(SIGN),
        "### 🚧 SIGN 3: Migrate first\r\n\r\n**Trigger:** A new column\r\n**Type:** Process\r\n"
        "**Instruction:** Add the\r\nmigration\r\n**Added after:** Iteration 4\r\n\r\nOther text",
        "## Sign: Migrate first\n* trigger: A new column\n* instruction:\n  Add the migration\n"
        "* added after: Iteration 4\n## Notes\n- Instruction: not of the sign",
    ],
)
def test_a_sign_is_read_in_any_dress(text):
    assert parse_signs(text) == (SIGN,)


@pytest.mark.parametrize(
    "text",
    [
        HEADER,
        "## Signs\n- Never force push",
        "### Sign: [Name]\n- **Trigger**: When it applies\n- **Instruction**: What to do",
        "### Sign: Name\n- **Trigger**: <when>\n- **Instruction**: <what>",
        f"```\n{render_sign(SIGN)}```",
        f"<!--\n{render_sign(SIGN)}-->",
    ],
)
def test_templates_examples_and_prose_are_no_signs(text):
    assert parse_signs(text) == ()


@given(st.lists(st.sampled_from(["\n", "\r", "## Sign: b", "```", "<!--", "\x1b[2J", " "])))
def test_no_field_can_forge_or_hide_another_sign(parts):
    text = "a" + "".join(parts)
    signs = parse_signs(render_sign(Sign(text, text, text, text)) + render_sign(SIGN))
    assert signs[1:] == (SIGN,)


def test_a_missing_file_is_empty_and_is_made_on_the_first_sign(tmp_path):
    path = tmp_path / ".ralph" / "guardrails.md"
    assert (read_people_text(path), append_signs(path, []), path.exists()) == ("", (), False)
    assert append_signs(path, [SIGN, SIGN]) == (SIGN,)
    assert read_people_text(path) == f"{HEADER}\n{render_sign(SIGN)}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["", "\r\n", "\r\n```\r\nunclosed", "\r\n<!-- unclosed"])
def test_appending_keeps_the_file_and_adds_a_sign_once(tmp_path, encoding, ending):
    path, sign = tmp_path / "guardrails.md", Sign("Café", "Always", "Say\ncafé")
    before = f"# Règles\r\n- Never force push{ending}".encode(encoding)
    path.write_bytes(before)
    assert append_signs(path, [sign]) == (sign,)
    assert append_signs(path, [sign]) == ()
    assert path.read_bytes().startswith(before)
    assert path.read_bytes().decode(encoding).endswith("**Instruction**: Say café\r\n")
    assert read_people_text(path).startswith("# Règles\n- Never force push\n")
