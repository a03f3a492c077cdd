"""One declared experiment: key, teacher, student, prompts, grid and recipe."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from radio_assets.corpus.settings import Source
from radio_assets.errors import require
from radio_assets.evidence.names import OPEN, Test
from radio_assets.models.settings import Checkpoint, Precision, Recipe, Sampling
from radio_assets.watermark.key import check_gamma, check_key_name, check_scheme, check_window

MAX_CELLS = 1024
CHAT = "chat"


def spell(number: float) -> str:
    """The one spelling of a grid value: 6, not 6.0."""
    return repr(float(number)).removesuffix(".0")


@dataclass(frozen=True, slots=True)
class Cell:
    """A place in the grid. An axis that an asset does not vary along is None."""

    delta: float | None = None
    h: int | None = None

    @property
    def partition_key(self) -> str:
        return "|".join(spell(value) for value in (self.delta, self.h) if value is not None)

    def __str__(self) -> str:
        axes = {"δ": self.delta, "h": self.h}
        return ", ".join(f"{name} {spell(value)}" for name, value in axes.items() if value)


@dataclass(frozen=True, slots=True)
class Grid:
    delta: tuple[float, ...] = ()
    """Empty for a scheme that has no δ."""
    h: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        cells = max(len(self.delta), 1) * len(self.h)
        require(1 <= cells <= MAX_CELLS, f"delta × h must give 1 to {MAX_CELLS} cells, not {cells}")
        for name, values in (("delta", self.delta), ("h", self.h)):
            require(len(set(values)) == len(values), f"{name} repeats a value")
        require(
            all(0 < delta <= 100 for delta in self.delta),
            "delta must be above 0 and at most 100; every study has its control already",
        )
        for h in self.h:
            check_window(h)

    @property
    def cells(self) -> list[Cell]:
        return [Cell(delta, h) for h in self.h for delta in self.delta or [None]]


@dataclass(frozen=True, slots=True)
class KeySettings:
    """`scheme` and `gamma` describe a key still to be drawn; an existing one must agree."""

    name: str | None = None
    scheme: str | None = None
    gamma: float | None = None

    def __post_init__(self) -> None:
        if self.name is not None:
            check_key_name(self.name)
        if self.scheme is not None:
            check_scheme(self.scheme)
        if self.gamma is not None:
            check_gamma(self.gamma)


@dataclass(frozen=True, slots=True)
class Speaker:
    """A model, and how a prompt is put to it."""

    model: str
    revision: str | None = None
    precision: Precision = "auto"
    template: str = CHAT

    def __post_init__(self) -> None:
        require(
            self.template == CHAT or self.template.count("{prompt}") == 1,
            f'template must be "{CHAT}", or text with one {{prompt}} in it',
        )

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.model, self.revision, self.precision)


@dataclass(frozen=True, slots=True)
class Student(Speaker):
    template: str = "### Instruction:\n{prompt}\n\n### Response:\n"


@dataclass(frozen=True, slots=True)
class Probing(Sampling):
    temperature: float = 0.6
    """Under 1, a student's preferences show in fewer tokens."""


@dataclass(frozen=True, slots=True)
class Control:
    answers: Literal["teacher", "original"] = "teacher"


@dataclass(frozen=True, slots=True)
class Decision:
    primary: Test = "contrast"
    alpha: float = 1e-6
    read_tokens: int = 8192
    """How much of each text a student reads for the open tests."""

    def __post_init__(self) -> None:
        require(0 < self.alpha <= 0.05, "alpha must be above 0 and at most 0.05")
        require(self.read_tokens >= 0, "read_tokens cannot be negative")
        require(
            self.read_tokens > 0 or self.primary not in OPEN,
            f"read_tokens must be above 0 when the primary test is {self.primary}",
        )


class Study(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    description: str = ""
    key: KeySettings = KeySettings()
    grid: Grid
    prompts: Source
    probes: Source
    teacher: Speaker
    generation: Sampling = Sampling()
    student: Student
    training: Recipe = Recipe()
    probing: Probing = Probing()
    control: Control = Control()
    detection: Decision = Decision()

    @property
    def key_name(self) -> str:
        return self.key.name or self.name
