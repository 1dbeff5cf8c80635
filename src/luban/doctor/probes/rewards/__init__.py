"""Watches the reward being computed, under simple play and under a policy that has learned from it."""

from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.probes.rewards.aims import judge_aims
from luban.doctor.probes.rewards.ledger import Ledger
from luban.doctor.probes.rewards.terms import judge_terms


def rewards(lab: Lab) -> None:
    lab.need_episodes()
    with Subject(lab) as subject:
        subject.tampered = True
        ledger = Ledger(lab, subject)
        judge_terms(lab, ledger)
        judge_aims(lab, ledger)
