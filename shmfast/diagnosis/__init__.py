"""Names each sensor's fault, hour by hour. Nothing here needs PyTorch."""

from shmfast.diagnosis.findings import SENSOR_FAULTS, UNKNOWN
from shmfast.diagnosis.hours import reason_to_refuse
from shmfast.diagnosis.replacing import Marked, mark_faulty
from shmfast.diagnosis.verdicts import SHIPPED_HAT, Verdict, diagnose

__all__ = [
    "SENSOR_FAULTS",
    "SHIPPED_HAT",
    "UNKNOWN",
    "Marked",
    "Verdict",
    "diagnose",
    "mark_faulty",
    "reason_to_refuse",
]
