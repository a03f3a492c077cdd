"""The settings of each kind of artifact.

A builder is given its spec and its inputs, and nothing else of the study. So whatever can
change an artifact is in its address, and whatever cannot does not make it stale. Raise a
spec's `version` when a change to the code should redo that work.
"""

from dataclasses import dataclass

from radio_assets.corpus.settings import Source
from radio_assets.evidence.names import Test
from radio_assets.models.settings import Recipe, Sampling
from radio_assets.study.settings import Speaker


@dataclass(frozen=True, slots=True)
class KeySpec:
    name: str
    key_id: str


@dataclass(frozen=True, slots=True)
class PromptsSpec:
    source: Source
    contents: str | None
    """A local file's SHA-256."""
    version: int = 1


@dataclass(frozen=True, slots=True)
class AnswersSpec:
    teacher: Speaker
    generation: Sampling
    delta: float | None
    h: int | None
    version: int = 1


@dataclass(frozen=True, slots=True)
class OriginalsSpec:
    answers: str = "original"
    version: int = 1


@dataclass(frozen=True, slots=True)
class AdapterSpec:
    student: Speaker
    training: Recipe
    version: int = 1


@dataclass(frozen=True, slots=True)
class CompletionsSpec:
    student: Speaker
    probing: Sampling
    quantized: bool
    version: int = 1


@dataclass(frozen=True, slots=True)
class ExpectationsSpec:
    teacher: Speaker
    top_k: int = 32
    version: int = 1


@dataclass(frozen=True, slots=True)
class ReadingSpec:
    reader: Speaker
    quantized: bool
    teacher: Speaker
    """Whose tokenizer is the key's."""
    tokens: int
    top_k: int = 32
    version: int = 1


@dataclass(frozen=True, slots=True)
class ScoresSpec:
    teacher: Speaker
    h: int
    tests: tuple[Test, ...]
    version: int = 2


Spec = (
    KeySpec
    | PromptsSpec
    | AnswersSpec
    | OriginalsSpec
    | AdapterSpec
    | CompletionsSpec
    | ExpectationsSpec
    | ReadingSpec
    | ScoresSpec
)
