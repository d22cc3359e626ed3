"""Everything that is wrong with a dataset, found by the checks that the readers make."""

from openwam.doctor.examination import examine
from openwam.doctor.findings import Finding
from openwam.doctor.report import Report

__all__ = ["Finding", "Report", "examine"]
