"""PET in standardised uptake values by body weight (g/ml), or not at all."""

import datetime

from pydicom.valuerep import DA, DT, TM

from radmil.core.errors import InputError
from radmil.io.dicom_frames import Frame

_PHILIPS_SUV_FACTOR = 0x70531000
_DAY_SECONDS = 86_400
_MOST_HALF_LIVES = 8


def suv_factor(frames: list[Frame], name: str) -> float:
    """What turns rescaled values into SUV: weight / (dose, decayed to the images' own time)."""
    try:
        return _factor(frames)
    except ValueError as error:
        raise InputError(
            f"{name} is PET that cannot be put in SUV: {error}. Export it again with its dose, "
            "times and the patient's weight, or give an SUV image as NIfTI."
        ) from None


def _factor(frames: list[Frame]) -> float:
    first = frames[0]
    units, corrections = first.get("Units"), first.get("CorrectedImage") or ["ATTN"]
    if "ATTN" not in corrections:
        raise ValueError("it is not corrected for attenuation")
    if units == "GML":
        if (kind := first.get("SUVType")) not in (None, "BW"):
            raise ValueError(f"its SUV is of the type {kind}, not by body weight")
        return 1.0
    private = first.file.get(_PHILIPS_SUV_FACTOR)
    is_philips = "PHILIPS" in str(first.get("Manufacturer")).upper()
    if units == "CNTS" and is_philips and private and float(private.value or 0) > 0:
        return float(private.value)
    if units != "BQML":
        raise ValueError(f"its units are {units or 'not stated'}, not BQML or GML")
    # The tracer's item is searched first, as a frame's groups are.
    tracer = Frame(first.file, 0, tuple(first.get("RadiopharmaceuticalInformationSequence") or ()))
    kilograms = _within(first, "PatientWeight", 0.005, 500, "kg")
    becquerels = _within(tracer, "RadionuclideTotalDose", 1e5, 1e11, "Bq")
    correction = first.get("DecayCorrection")
    if correction == "START":
        half_life = _within(tracer, "RadionuclideHalfLife", 1, 1e7, "s")
        becquerels *= 0.5 ** (_uptake_seconds(frames, tracer, half_life) / half_life)
    elif correction != "ADMIN":
        raise ValueError(f"its DecayCorrection is {correction}, not START or ADMIN")
    return 1000 * kilograms / becquerels


def _within(frame: Frame, keyword: str, least: float, most: float, unit: str) -> float:
    if (value := frame.get(keyword)) is None:
        raise ValueError(f"it lacks {keyword}")
    if not least <= float(value) <= most:
        raise ValueError(f"its {keyword} is {value}, which cannot be in {unit}")
    return float(value)


def _uptake_seconds(frames: list[Frame], tracer: Frame, half_life: float) -> float:
    """From the injection to the start of the series, to which the scanner corrected for decay."""
    if (started := tracer.get("SeriesTime")) is None:
        raise ValueError("it lacks SeriesTime")
    start = _seconds_of(TM(started))
    for frame in frames:
        acquired = frame.get("AcquisitionTime")
        if acquired and 1 < (start - _seconds_of(TM(acquired))) % _DAY_SECONDS < _DAY_SECONDS / 2:
            raise ValueError("its SeriesTime is later than its acquisition, as after reprocessing")
    moment = tracer.get("RadiopharmaceuticalStartDateTime")
    clock = tracer.get("RadiopharmaceuticalStartTime")
    if _MOST_HALF_LIVES * half_life > _DAY_SECONDS:
        if not (moment and tracer.get("SeriesDate")):
            raise ValueError("its long-lived tracer lacks the dates of injection and scan")
        scanned = datetime.datetime.combine(DA(tracer.get("SeriesDate")), TM(started))
        seconds = (scanned - DT(moment).replace(tzinfo=None)).total_seconds()
    elif moment or clock:
        # Times of day suffice here, and anonymisers shift some dates but not others.
        seconds = (start - _seconds_of(TM(clock) if clock else DT(moment).time())) % _DAY_SECONDS
    else:
        raise ValueError("it lacks RadiopharmaceuticalStartTime")
    if not 0 <= seconds <= _MOST_HALF_LIVES * half_life:
        raise ValueError(f"the injection seems to be {seconds / 3600:.1f} hours before the scan")
    return seconds


def _seconds_of(time: datetime.time) -> float:
    return 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
