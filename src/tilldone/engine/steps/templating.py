"""The texts that prompts are made of: the built-in templates, and the user's own files."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from string import Template

from tilldone.errors import BadInput
from tilldone.formats.guardrails import read_people_text
from tilldone.rules.settings import Settings

TEMPLATES = Path(__file__).with_name("templates")
# The loop relies on an agent having read these. A user's template that lacks one, as any that was
# written before the variable existed does, gets it at its end, under this heading.
ESSENTIAL = {
    "claimed": "Criteria that are claimed or proven",
    "amendments": "Changes to the checks",
    "attempts": "Is the work getting closer?",
    "plan": "The rest of the plan",
    "lessons": "What earlier work learned",
    "metric": "The number",
}


def read_texts(settings: Settings, cwd: Path) -> dict[str, str]:
    """Read the files that the user named. It is done once, so that no worker can rewrite them."""
    named = {
        "worker_persona": settings.worker_persona,
        "judge_persona": settings.judge_persona,
        "learnings": settings.learnings,
        "progress_doc": settings.progress_doc,
    }
    texts = {}
    for name, given in named.items():
        if not given:
            continue
        path = cwd / Path(given).expanduser()
        if not path.is_file():
            flag = "--" + name.replace("_", "-")
            raise BadInput(f"There is no file {path}. Correct {flag}.")
        texts[name] = read_people_text(path)
    if settings.prompts:
        for path in _own_templates(cwd / Path(settings.prompts).expanduser()):
            texts.setdefault(path.stem, read_people_text(path))  # a persona's own flag wins
            _require_known_variables(path, texts[path.stem])
    return texts


def text_named(name: str, texts: Mapping[str, str]) -> str:
    """Return the user's template or persona of this name, or else the built-in one."""
    return texts.get(name) or _built_in(name)


def render(name: str, texts: Mapping[str, str], values: Mapping[str, object]) -> str:
    """Fill a template. A section whose only content is an empty value is left out."""
    template = text_named(name, texts)
    filled = {key: str(value).strip() for key, value in values.items()}
    used = Template(template).get_identifiers()
    for key, heading in ESSENTIAL.items():
        if filled.get(key) and key not in used:
            template += f"\n\n## {heading}\n\n${key}\n"
    for key, value in filled.items():
        if not value:
            # A heading, the variable alone, and then the next heading or the end.
            section = rf"^## .*\n\s*\${key}\n+(?=## |\Z)"
            template = re.sub(section, "", template, flags=re.MULTILINE)
    return Template(template).safe_substitute(filled)


@functools.cache
def _built_in(name: str) -> str:
    return (TEMPLATES / f"{name}.md").read_text(encoding="utf-8")


def _own_templates(folder: Path) -> list[Path]:
    """List the files in the user's folder that have a built-in template's name."""
    candidates = [folder / path.name for path in TEMPLATES.glob("*.md")]
    found = [path for path in candidates if path.is_file()]
    if not found:
        raise BadInput(f"{folder} holds no template. Copy one from {TEMPLATES} and edit it.")
    return found


def _require_known_variables(path: Path, text: str) -> None:
    known = Template(_built_in(path.stem)).get_identifiers()
    if not known:  # a persona is not filled in, so a dollar sign in it is only text
        return
    unknown = set(Template(text).get_identifiers()) - set(known)
    if unknown:
        raise BadInput(
            f"{path} uses ${min(unknown)}, which has no value. "
            f"Use $$ for a dollar sign, or one of: {', '.join(known)}."
        )
