"""Whether the agent is shown data from after its decision."""

from luban.doctor.harness.lab import Inapplicable, Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.probes.look_ahead.bets import judge_bets
from luban.doctor.probes.look_ahead.rows import judge_rows


def look_ahead(lab: Lab) -> None:
    if max(map(len, lab.need_replays())) < 10:
        raise Inapplicable("its episodes are too short to run through data")
    with Subject(lab) as subject:
        subject.tampered, subject.may_renew = True, False
        judge_bets(lab, subject)
        if not lab.broke("look-ahead") and not lab.is_luban:
            judge_rows(lab, subject)
