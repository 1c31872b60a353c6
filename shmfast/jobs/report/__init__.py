"""Self-contained HTML pages that show a repair: no script, and nothing fetched."""

from shmfast.jobs.report.archive_page import write_archive_report
from shmfast.jobs.report.repair_page import write_repair_report

__all__ = ["write_archive_report", "write_repair_report"]
