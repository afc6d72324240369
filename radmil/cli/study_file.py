"""What a study file may say."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from radmil.core.errors import InputError, did_you_mean
from radmil.io.yaml_file import read_yaml

MOST_MODELS = 200
MOST_FOLDS = 1000
MOST_REPEATS = 1000


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


Names = Annotated[list[str], BeforeValidator(_listed)]
Times = Annotated[list[Annotated[float, Field(gt=0)]], BeforeValidator(_listed)]
Steps = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"it must be key: value lines, with {', '.join(cls.model_fields)}")
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"there is no key '{key}'. {did_you_mean(key, cls.model_fields)}")
        return given


class Outcome(_Section):
    """One column, or the two of a survival outcome."""

    event: str
    time: str


def _named_tables(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    paths = _listed(value)
    stems = [Path(str(path)).stem for path in paths]
    if len(set(stems)) < len(stems):
        raise ValueError("two files have the same name. Name the cohorts: {north: a.csv, …}")
    return dict(zip(stems, paths, strict=True))


class Validation(_Section):
    folds: int | None = Field(default=None, ge=0, le=MOST_FOLDS)
    repeats: int = Field(default=1, ge=1, le=MOST_REPEATS)
    holdout: float | None = Field(default=None, gt=0, lt=1)
    external: Annotated[dict[str, str], BeforeValidator(_named_tables)] = {}


class ReportOptions(_Section):
    """The keys that go to `write_report`."""

    title: str | None = None
    subgroups: Names = []
    covariates: Names = []
    marker: str | None = None
    treatment: str | None = None
    reference: dict[str, Any] = {}
    landmarks: Times = []
    times: Times = []
    horizon: float | None = Field(default=None, gt=0)
    time_unit: str | None = None
    figure_format: Literal["svg", "pdf", "png"] = "svg"


def _outcome(value: Any) -> Any:
    # Settling the choice here keeps the other choice's complaints out of the message.
    return Outcome.model_validate(value) if isinstance(value, dict) else value


class StudyFile(ReportOptions):
    cohort: str
    outcome: Annotated[str | Outcome | None, BeforeValidator(_outcome)] = None
    models: dict[str, Steps] = Field(min_length=1, max_length=MOST_MODELS)
    validation: Validation = Validation()
    id_column: str | None = None
    group_column: str | None = None
    positive: bool | int | float | str | None = None
    seed: int | None = Field(default=None, ge=0, lt=2**31)
    clinical: Names = []
    baselines: bool = True
    allow_duplicates: bool = False

    @property
    def report_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(ReportOptions.model_fields), exclude_defaults=True)


def read_study_file(path: Path) -> StudyFile:
    try:
        return StudyFile.model_validate(read_yaml(path))
    except ValidationError as error:
        lines = [
            f"{'.'.join(map(str, fault['loc'])) or 'at the top'}: "
            + fault["msg"].removeprefix("Value error, ")
            for fault in error.errors()[:10]
        ]
        raise InputError(
            "\n  ".join([f"The study file '{path}' cannot be used.", *lines])
        ) from None
