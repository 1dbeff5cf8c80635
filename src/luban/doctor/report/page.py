"""A report as one HTML page, with no scripts and nothing to fetch."""

import json
from html import escape

from luban.doctor.catalogue import RULES
from luban.doctor.report import plots
from luban.doctor.report.findings import Finding, Findings
from luban.doctor.report.terminal import harmless, location, recipe, skips

STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --faint: #5d6978; --line: #d9dee5; --card: #f5f7fa;
  --error: #c0322b; --warning: #a86400; --note: #2a6fb0; --good: #26794a; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e8ef; --faint: #9aa6b5; --line: #39424e; --card: #1d232b;
  --error: #ff8178; --warning: #f0b24d; --note: #74b3f0; --good: #6fcf97; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); max-width: 900px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: anywhere; }
h1 { font-size: 1.5em; margin-bottom: 0; } h2 { font-size: 1.15em; margin: 1.8em 0 .3em; }
p { margin: .4em 0; } small, .faint { color: var(--faint); }
.error { --tone: var(--error); } .warning { --tone: var(--warning); } .note { --tone: var(--note); }
.good { --tone: var(--good); } b.tone { color: var(--tone); }
article { border-left: 4px solid var(--tone); background: var(--card); padding: .6em 1em; margin: .8em 0; }
code, pre { font: 13px ui-monospace, monospace; }
pre { white-space: pre-wrap; max-height: 18em; overflow: auto; }
summary { cursor: pointer; color: var(--faint); }
svg { width: 100%; height: auto; font-size: 12px; fill: var(--ink); }
svg .mark { fill: var(--tone); stroke: var(--tone); } svg .rule { stroke: var(--line); fill: var(--line); }
svg .faint { fill: var(--faint); }
"""
CAPTIONS = {
    "features": (
        "Feature ranges",
        "While exploring: the whole range, the middle 90% and the median. Grey is the declared range. "
        "The axis is linear within ±1 and logarithmic beyond.",
    ),
    "rewards": ("Reward per step", "How often each reward was paid while exploring, on a logarithmic scale."),
    "terms": ("Reward terms", "The sum of each term over an episode of random play."),
    "returns": (
        "Returns of trivial policies",
        "The mean, and one dot for each seed, without potential shaping and over at most 300 steps. "
        "A sound reward pays the best play found far more than the rest.",
    ),
}


def _text(text: str) -> str:
    return escape(harmless(text))


def _marked(text: str) -> str:
    """Rule text, whose backticks mark code."""
    return "".join(
        f"<code>{_text(part)}</code>" if i % 2 else _text(part) for i, part in enumerate(text.split("`"))
    )


def _card(finding: Finding) -> str:
    parts = [
        f'<b class="tone">{finding.severity} {finding.rule}</b> <small>{_text(location(finding))}</small>',
        f"<p>{_text(finding.message)}.</p>",
    ]
    if finding.code:
        parts.append(f"<pre>{finding.line} | {_text(finding.code)}</pre>")
    parts.append(f"<p><b>Why it matters.</b> {_marked(RULES[finding.rule].why)}</p>")
    parts.append(f"<p><b>How to mend it.</b> {_marked(finding.help)}</p>")
    if finding.seed is not None:
        summary = _text(recipe(finding, 3).replace(" (all are in --json)", ""))
        replay = f"env.reset(seed={finding.seed})\nactions = {json.dumps(finding.actions)}"
        parts.append(f"<details><summary>Reproduce: {summary}</summary><pre>{_text(replay)}</pre></details>")
    return f'<article class="{finding.severity}">{"".join(parts)}</article>'


def page(report: Findings) -> str:
    tone = "error" if report.errors else "warning" if report.problems else "good"
    title = _text(
        report.target.replace("\\", "/").rpartition("/")[2] if ".py:" in report.target else report.target
    )
    parts = [f'<h1>{title}</h1><p class="{tone}"><b class="tone">{report.summary()}</b></p>']
    parts += map(_card, report.findings)
    for name, (heading, caption) in CAPTIONS.items():
        if data := report.charts.get(name):
            parts.append(f'<h2>{heading}</h2><p class="faint">{caption}</p>{getattr(plots, name)(data)}')
    for title, reasons in skips(report).items():
        parts.append(f"<h2>{title.capitalize()}</h2>")
        parts += [f"<p><b>{', '.join(rules)}</b>: {_text(reason)}</p>" for reason, rules in reasons.items()]
    if report.passed:
        parts.append(f'<h2>Passed</h2><p class="faint">{", ".join(report.passed)}</p>')
    if report.output:
        parts.append(f"<h2>The end of what the env printed</h2><pre>{_text(report.output)}</pre>")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta '
        'name="viewport" content="width=device-width">'
        '<meta http-equiv="Content-Security-Policy" content="default-src '
        "'none'; style-src 'unsafe-inline'\">"
        f"<title>luban check: {title}</title><style>{STYLE}</style><body>{''.join(parts)}</body></html>"
    )
