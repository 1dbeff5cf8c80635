"""The rules, and the reference that is generated from their text."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby

from luban.errors import InputError, suggest


@dataclass(frozen=True)
class Rule:
    name: str
    group: str
    finds: str
    why: str
    mend: str
    bad: str
    good: str

    def markdown(self, level: int = 1) -> str:
        return (
            f"{'#' * level} {self.name}\n\n{self.finds}\n\n**Why it matters.** {self.why}\n\n"
            f"**How to mend it.** {self.mend}\n\n```py\n# Wrong\n{self.bad}\n# Right\n{self.good}\n```\n"
        )


RULES = {
    name: Rule(name, group, **text)
    for group, rules in tomllib.loads(files(__package__).joinpath("rules.toml").read_text("utf-8")).items()
    for name, text in rules.items()
}


def find_rule(name: str) -> Rule:
    if name not in RULES:
        raise InputError(f"there is no rule {name!r}. {suggest(name, RULES)}")
    return RULES[name]


def explain(rule: str) -> str:
    """What a rule finds, why it matters and how to mend it, in Markdown."""
    return find_rule(rule).markdown()


def reference() -> str:
    """The text of docs/rules.md."""
    parts = [
        (
            "# The doctor's rules\n\n`luban explain RULE` prints any "
            "one of these, and `luban explain` this page.\n"
        )
    ]
    for group, rules in groupby(RULES.values(), lambda rule: rule.group):
        parts += [f"## {group}\n", *(rule.markdown(3) for rule in rules)]
    return "\n".join(parts)
