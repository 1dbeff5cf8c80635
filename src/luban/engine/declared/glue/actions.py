"""Glue for actions: checking, decoding, masks and bots."""

import math
from collections.abc import Iterator

from luban.engine.declared.glue.writer import Writer
from luban.model.actions import Head


def write(out: Writer) -> None:
    _accepts(out)
    _enforce(out)
    _take(out)
    if len(out.blueprint.bots) > 1 or out.blueprint.seats > 1 or out.blueprint.safeguard:
        _decide(out)
        _suggest(out)


def _cells(out: Writer) -> Iterator[tuple[Head, str, str]]:
    """Each head with its field and its cell in the input columns. A vector's are inside a loop."""
    heads = out.blueprint.action.heads
    widths = {kind: sum(1 if kind else h.size for h in heads if h.discrete == kind) for kind in (True, False)}
    used = {True: 0, False: 0}
    for head in heads:
        column = "io.choices" if head.discrete else "io.controls"
        at = out.cell(widths[head.discrete], used[head.discrete])
        if head.is_vector:
            with out.block(f"for i in range({head.size})"):
                yield head, f"action.{head.name}[i]", f"{column}[{at} + i]"
        else:
            yield head, f"action.{head.name}", f"{column}[{at}]"
        used[head.discrete] += 1 if head.discrete else head.size


def _accepts(out: Writer) -> None:
    with out.block("def accepts(io)"):
        out.add("valid = True")
        with out.each_agent():
            for head, _, cell in _cells(out):
                test = f"({cell} >= 0) & ({cell} < {head.size})" if head.discrete else f"abs({cell}) < inf"
                out.add(f"valid &= {test}")
        out.add("return valid")


def _take(out: Writer) -> None:
    blueprint = out.blueprint
    with out.block("def take(env, io, seat)"):
        out.add(f"action = {out.own('_actions')}")
        for head, field, cell in _cells(out):
            middle, half = (head.high + head.low) / 2, (head.high - head.low) / 2
            physical = f"min(max({middle!r} + {half!r} * {cell}, {head.low!r}), {head.high!r})"
            out.add(f"{field} = {cell if head.discrete else physical}")
        if blueprint.masked:
            with out.block("if enforce(env, seat)"):
                out.add(f"{out.own('_illegal')} += 1")
                if blueprint.mode.strict_masks:
                    out.add("raise ValueError('the action is not legal in this state')")
        elif blueprint.action.uses is not None:
            out.add("enforce(env, seat)")
        if name := blueprint.safeguard:
            if blueprint.action.bare:
                out.add(f"action.action = env.{name}(action.action)")
            else:
                out.run(name, f"env.{name}(action)")
            _settle(out, "the safeguard")


def _flags(out: Writer, head: Head) -> str:
    row = "" if head.given is None else f"[action.{out.blueprint.action.heads[head.given].name}]"
    return f"{out.own('_masks')}.{head.name}{row}"


def _enforce(out: Writer) -> None:
    """Replace an illegal action with a legal one, and return the heads that it does not use to zero."""
    layout = out.blueprint.action
    first = layout.heads[0]
    used = [
        "" if layout.uses is None or layout.uses[:, i].all() else f"USES[action.{first.name}, {i}]"
        for i in range(len(layout.heads))
    ]
    discrete = [(head, when) for head, when in zip(layout.heads, used, strict=True) if head.discrete]
    with out.block("def enforce(env, seat)"):
        out.add(f"action, illegal = {out.own('_actions')}, False")
        if out.blueprint.masked:
            for head, when in discrete:
                out.add(f"illegal |= {when or True} & (not {_flags(out, head)}[action.{head.name}])")
            with out.block("if illegal"):
                if first.fallback is not None:
                    out.add(f"action.{first.name} = {int(first.fallback)}")
                for head, when in discrete:
                    fallback = -1 if head.fallback is None else int(head.fallback)
                    field = f"action.{head.name}"
                    mend = f"{field} = made_legal({_flags(out, head)}, {field}, {fallback})"
                    out.add(f"if {when}: {mend}" if when else mend)
        for head, when in zip(layout.heads, used, strict=True):
            if when:
                rest = 0 if head.discrete else min(max(0.0, head.low), head.high)
                out.add(f"if not {when}: action.{head.name} = {rest!r}")
        out.add("return illegal")


def _decide(out: Writer) -> None:
    blueprint = out.blueprint
    with out.block("def decide(env, seat, bot)"):
        out.add(f"action = {out.own('_actions')}", "restore_defaults(action)")
        with out.block("if bot == 0"):
            for head, field, _ in _cells(out):
                if not head.discrete:
                    out.add(f"{field} = env.rng.uniform({head.low!r}, {head.high!r})")
                elif blueprint.masked:
                    out.add(f"{field} = random_legal(env.rng, {_flags(out, head)})")
                else:
                    out.add(f"{field} = env.rng.integers({head.size})")
        for index, name in enumerate(blueprint.bots[1:], start=1):
            with out.block(f"elif bot == {index}"):
                if blueprint.action.bare:
                    out.add(f"action.action = {out.call(name)}")
                else:
                    out.run(name, out.call(name, "action"))
        _settle(out, "a bot")


def _settle(out: Writer, chooser: str) -> None:
    """Check an action that the author's code has filled in, and bring it within its ranges and masks."""
    for head, field, _ in _cells(out):
        valid = f"0 <= {field} < {head.size}" if head.discrete else f"abs({field}) < {math.inf}"
        advice = f"from 0 to {head.size - 1}" if head.discrete else "a finite number"
        out.add(
            f"if not {valid}: raise ValueError('the {head.name} that {chooser} chooses must be {advice}')"
        )
        if not head.discrete:
            out.add(f"{field} = min(max({field}, {head.low!r}), {head.high!r})")
    out.add("enforce(env, seat)")


def _suggest(out: Writer) -> None:
    with out.block("def suggest(env, io)"):
        out.add(f"seat = {out.agent_seat}")
        with out.each_agent():
            out.add(f"bot = io.bots[{out.cell(1)}]")
            with out.if_to_act("env._status == 0 and bot >= 0"):
                if out.blueprint.safeguard:  # one past the bots stands for the action that is given
                    out.add(
                        f"if bot == {len(out.blueprint.bots)}: take(env, io, seat)",
                        "else: decide(env, seat, bot)",
                    )
                else:
                    out.add("decide(env, seat, bot)")
                out.add(f"action = {out.own('_actions')}")
                for head, field, cell in _cells(out):
                    middle, half = (head.high + head.low) / 2, (head.high - head.low) / 2
                    out.add(
                        f"{cell} = {field}"
                        if head.discrete
                        else f"{cell} = ({field} - {middle!r}) / {half!r}"
                    )
