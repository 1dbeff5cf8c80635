"""The doctor: probes any environment in a child process, then judges the evidence by small named rules."""

from luban.doctor.api import assert_healthy, check
from luban.doctor.catalogue import explain
from luban.doctor.report import Finding, Report

__all__ = ["Finding", "Report", "assert_healthy", "check", "explain"]
