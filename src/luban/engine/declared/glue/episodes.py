"""Glue for the course of an episode: starting it, advancing it and paying for it."""

from luban.engine.declared.glue.reports import OUTCOME
from luban.engine.declared.glue.writer import Writer

LONGEST_PLAYOUT = 1000  # steps
UPDATE_STATUS = "env._status = env._finished + 2 * (env._steps >= env._limit)"  # the flags of `Status`


def write(out: Writer) -> None:
    for function in (_start, _look, _advance, _pay, _reply):
        function(out)
    if "redraw_hidden" in out.blueprint.hooks:
        _redraw(out)
    if out.blueprint.mode.solo:
        _open_solo(out)
        _step_solo(out)
        _repeat(out)
    else:
        _open_seats(out)
        _step_seats(out)
        if out.blueprint.in_turns:
            _play_out(out)


def _start(out: Writer) -> None:
    with out.block("def start(env, io)"):
        out.add("restore_defaults(env)")
        with out.block("if env._redraw"):
            out.add("env._redraw = False")
            for name in out.blueprint.open_settings:
                low, high, noun = (
                    f"env._low_{name}",
                    f"env._high_{name}",
                    out.blueprint.settings[name].scalar.noun,
                )
                draw = f"uniform({low}, {high})" if noun == "float" else f"integers(int({low}), {high} + 1)"
                out.add(f"env._value_{name} = {low}")
                out.add(f"if {low} != {high}: env._value_{name}, env._redraw = env.rng.{draw}, True")
        if windows := out.blueprint.windows:
            out.add(f"env.{windows.field} = env._starts[env._value_window]")
        out.run("reset", "env.reset()")


def _redraw(out: Writer) -> None:
    with out.block("def redraw(env, io)"):
        out.add("seat = env.turn")
        out.run("redraw_hidden", out.call("redraw_hidden"))


def _look(out: Writer) -> None:
    blueprint = out.blueprint
    with out.block("def look(env, seat)"):
        if blueprint.in_turns:
            out.add(f"if not 0 <= env.turn < {blueprint.seats}: raise ValueError('self.turn must be a seat')")
        if "observe" in blueprint.hooks:
            out.run("observe", out.call("observe"))
        if blueprint.masked:
            out.add(f"mask = {out.own('_masks')}", "restore_defaults(mask)")
            with out.if_to_act("not env._finished"):
                out.run("legal", out.call("legal", "mask.action" if blueprint.action.bare else "mask"))
                if (first := blueprint.action.heads[0]).discrete:
                    out.add(f"first_legal(mask.{first.name})")


def _advance(out: Writer) -> None:
    blueprint = out.blueprint
    action = "env._choices" if blueprint.action.bare else "env._actions"
    if blueprint.in_turns:
        action += "[env.turn]"
    with out.block("def advance(env)"):
        out.add(*[f"env.{term} = 0.0" for term in blueprint.terms])
        out.run("step", f"env.step({action})")
        out.add("env._steps += 1", UPDATE_STATUS)
        if blueprint.has_winner:
            out.add(
                f"if not -1 <= env._winner < {blueprint.seats}: raise ValueError('the winner must be a seat')"
            )


def _pay(out: Writer) -> None:
    blueprint = out.blueprint
    with out.block("def pay(env, seat)"):
        for index, term in enumerate(blueprint.terms):
            out.add(
                f"paid = env._value_{term}_weight * {out.own(term)}", f"{out.own('_total_' + term)} += paid"
            )
            out.add("reward += paid" if index else "reward = paid")
        if (bound := blueprint.cls.reward_bound) is not None:
            out.add(f"if abs(reward) < inf: reward = min(max(reward, {-float(bound)!r}), {float(bound)!r})")
        if blueprint.shaped:
            before, shaped = out.own("_potential"), out.own("_shaped")
            out.add(f"after = 0.0 if env._finished else float({out.call('potential')})")
            out.add(f"{shaped} = env._value_shaping_weight * (env._value_discount * after - {before})")
            out.add(f"{before} = after", f"{out.own('_total_shaping')} += {shaped}", f"reward += {shaped}")
        out.add("return reward")


def _reply(out: Writer) -> None:
    """In a game of turns, the bots move until it is the agent's turn. Its terms add up meanwhile."""
    terms = out.blueprint.terms
    with out.block("def reply(env, seat)"):
        out.add(*[f"earned_{term} = env.{term}[seat]" for term in terms])
        with out.block("while env._status == 0 and env.turn != seat"):
            out.add("look(env, env.turn)", "decide(env, env.turn, env._value_opponent)", "advance(env)")
            out.add(*[f"earned_{term} += env.{term}[seat]" for term in terms])
        out.add(*[f"env.{term}[seat] = earned_{term}" for term in terms])


def _look_solo(out: Writer) -> None:
    """The agent looks last, so the observed fields are left holding its view."""
    if out.blueprint.has_bot_seats and out.blueprint.in_turns:
        out.add("reply(env, seat)")
    elif out.blueprint.has_bot_seats:
        with out.block(f"for other in range({out.blueprint.seats})"):
            out.add("if other != seat: look(env, other)")
    out.add("look(env, seat)")


def _first_potential(out: Writer) -> None:
    if out.blueprint.shaped:
        out.add(f"if not env._finished: {out.own('_potential')} = {out.call('potential')}")


def _open_solo(out: Writer) -> None:
    blueprint = out.blueprint
    with out.block("def open(env, io)"):
        out.add(f"seat = {out.agent_seat}")
        if blueprint.has_bot_seats and blueprint.in_turns:
            out.add("status = env._status")
        _look_solo(out)
        if blueprint.has_bot_seats and blueprint.in_turns:
            # A game that the bots' opening moves end is paid and reported by the agent's first step.
            out.add("env._status = status")
        _first_potential(out)
        out.add("show(env, io, seat, 0.0)")


def _step_solo(out: Writer) -> None:
    blueprint = out.blueprint
    with out.block("def step(env, io)"):
        out.add(f"seat, reward = {out.agent_seat}, 0.0")
        with out.block("if env._status == 0"):
            if blueprint.has_bot_seats and blueprint.in_turns:
                out.add(UPDATE_STATUS)  # the bots' opening moves may have ended the game
                with out.block("if env._status == 0"):
                    out.add("take(env, io, seat)", "advance(env)")
            else:
                out.add("take(env, io, seat)")
                if blueprint.has_bot_seats:
                    with out.block(f"for other in range({blueprint.seats})"):
                        out.add("if other != seat: decide(env, other, env._value_opponent)")
                out.add("advance(env)")
            _look_solo(out)
            out.add("reward = pay(env, seat)")
        out.add("show(env, io, seat, reward)")


def _repeat(out: Writer) -> None:
    with out.block("def repeat(env, io)"):
        out.add(f"show(env, io, {out.agent_seat}, 0.0)")


def _open_seats(out: Writer) -> None:
    with out.block("def open(env, io)"), out.block(f"for seat in range({out.blueprint.seats})"):
        out.add("look(env, seat)")
        _first_potential(out)
        out.add("show(env, io, seat, 0.0)")


def _step_seats(out: Writer) -> None:
    blueprint = out.blueprint
    with out.block("def step(env, io)"):
        out.add("running = env._status == 0")
        with out.block("if running"):
            if blueprint.in_turns:
                out.add("take(env, io, env.turn)")
            else:
                out.add(f"for seat in range({blueprint.seats}): take(env, io, seat)")
            out.add("advance(env)")
        with out.block(f"for seat in range({blueprint.seats})"):
            out.add("look(env, seat)", "show(env, io, seat, pay(env, seat) if running else 0.0)")


def _play_out(out: Writer) -> None:
    """Nothing is shown on the way. Where the game names a winner, a seat earns just its outcome."""
    blueprint = out.blueprint
    with out.block("def play_out(env, io)"):
        with out.each_agent():
            out.add("io.reward[seat] = 0.0")
        with out.block(f"for _ in range({LONGEST_PLAYOUT})"):
            out.add("if env._status != 0: break")
            out.add("look(env, env.turn)", "decide(env, env.turn, 0)", "advance(env)")
            if not blueprint.has_winner:
                with out.each_agent():
                    out.add("io.reward[seat] += pay(env, seat)")
                    if blueprint.shaped:
                        out.add("io.reward[seat] -= env._shaped[seat]")
        if blueprint.has_winner:
            with out.each_agent():
                out.add(f"io.reward[seat] = {OUTCOME}")
