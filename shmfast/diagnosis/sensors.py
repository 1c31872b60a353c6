"""What a channel measures, from its unit or else its name."""

from __future__ import annotations

import re
import unicodedata

from shmfast.recordings.recording import Recording

VIBRATION = "vibration"

# Units are compared without case, spaces, brackets and powers' signs.
_UNITS = {
    "strain": r"([mu\u03bc]|micro)?(strain|\u03b5|eps|epsilon|m/m)|[u\u03bc](e|s|st|str)",
    "temperature": r"(\u00b0|\ufffd|deg\w*?)?(c|f|k|celsius|kelvin)",
    "tilt": r"\u00b0|m?deg(rees?)?|(m|u|\u03bc)?rad|arc(sec|min)",
    "force": r"[km]?n|[km]?n[.\u00b7*-]?m|kips?|lbf?|kgf?|t|tons?|tonnes?",
    "pressure": r"[hkm]?pa|m?bar|[kp]si",
    "displacement": r"[cmu\u03bc]?m|in|inch|ft",
    VIBRATION: r"[mu\u03bc]?gn?|m?gal|([cmnu\u03bc]?m|in|ft)/(s|sec)(2|/s|/sec)?|ms-2",
}
_NAMES = {
    VIBRATION: r"acc\w*",
    "strain": r"strain\w*|sg|dms",
    "temperature": r"temp|temperature|thermo\w*",
    "tilt": r"tilt\w*|incl\w*",
    "force": r"force|load|loadcell|tension|torque",
    "pressure": r"press|pressure",
    "displacement": r"disp|displ\w*|lvdt|crack\w*|deflection",
    "weather": r"wind|windspeed|humid\w*|rain\w*",
}


def quantities(recording: Recording) -> list[str]:
    """A channel that says nothing of itself is taken to be an accelerometer."""
    units = recording.units or [""] * recording.data.shape[1]
    return [_quantity(*channel) for channel in zip(recording.names(), units, strict=True)]


def _quantity(name: str, unit: str) -> str:
    unit = re.sub(r"[\s^()\[\]]|\*\*", "", unicodedata.normalize("NFKC", unit).casefold())
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    by_unit = next((kind for kind, known in _UNITS.items() if re.fullmatch(known, unit)), None)
    by_name = next(
        (kind for kind, known in _NAMES.items() if any(re.fullmatch(known, w) for w in words)), None
    )
    # The wind's speed has the unit of a geophone.
    return (by_name if by_name == "weather" and unit == "m/s" else by_unit or by_name) or VIBRATION
