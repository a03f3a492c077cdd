"""Run a stage's tests on stored texts and expectations. No model is needed."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from radio_assets.errors import ArtifactError
from radio_assets.evidence import contrast, plain
from radio_assets.evidence.contrast import Expectations, Teaching
from radio_assets.evidence.names import OPEN, Test
from radio_assets.evidence.passages import Passages
from radio_assets.evidence.scoring import Evidence, score
from radio_assets.evidence.table import Table
from radio_assets.store.artifacts import Artifact
from radio_assets.store.database import CURVES
from radio_assets.study.settings import Speaker
from radio_assets.watermark.scheme import Scheme
from radio_assets.workflows.specs import ScoresSpec
from radio_assets.workflows.tables import expectations_of, rows_of
from radio_assets.workflows.voice import voice_of

_KEY_FREE_INPUTS = ("unmarked", "teacher_on_unmarked")


def passages_of(rows: pl.DataFrame, teacher: Speaker, h: int) -> Passages:
    """The teacher's tokenizer is the key's, whichever model wrote the text."""
    tokenizer = voice_of(teacher).tokenizer
    return Passages.from_texts(tokenizer, rows["text"].to_list(), h, rows["seen"].to_list())


class Material:
    """What a suspect's tables are built from. It never holds the key."""

    def __init__(self, inputs: Mapping[str, Artifact], teacher: Speaker, h: int) -> None:
        for role in _KEY_FREE_INPUTS:
            if role in inputs and inputs[role].manifest.key_id:
                raise ArtifactError(
                    f"The input {role} was made with a key, so it cannot weigh pairs."
                )
        self._inputs, self._teacher, self._h = inputs, teacher, h
        self._texts: dict[str, Passages] = {}

    def table(self, test: Test) -> Table:
        match test:
            case "count":
                return plain.count_table(self.text("completions"))
            case "filter":
                return plain.filter_table(self.text("completions"), self.text("marked"))
            case "contrast":
                reference = expectations_of(self._inputs["expectations"])
                return contrast.contrast_table(self.text("completions"), reference, self.teaching)
            case "open-contrast":
                return contrast.open_contrast_table(*self._read("unmarked"), self.teaching)
            case "reading":
                marked, suspect, _ = self._read("marked")
                return plain.reading_table(marked, suspect)
            case "soft-reading":
                return contrast.soft_reading_table(*self._read("marked"))

    def text(self, role: str) -> Passages:
        if role not in self._texts:
            self._texts[role] = passages_of(rows_of(self._inputs[role]), self._teacher, self._h)
        return self._texts[role]

    @cached_property
    def teaching(self) -> Teaching:
        teacher = expectations_of(self._inputs["teacher_on_unmarked"])
        return Teaching.of(self.text("unmarked").head(len(teacher.tokens)), teacher)

    def _read(self, role: str) -> tuple[Passages, Expectations, Expectations]:
        """As much of a text as both the suspect and the teacher have read."""
        suspect, teacher = (
            expectations_of(self._inputs[f"{reader}_on_{role}"])
            for reader in ("suspect", "teacher")
        )
        length = min(len(suspect.tokens), len(teacher.tokens))
        return self.text(role).head(length), suspect.head(length), teacher.head(length)


def write_scores(
    spec: ScoresSpec, inputs: Mapping[str, Artifact], scheme: Scheme, folder: Path
) -> dict[str, Any]:
    material = Material(inputs, spec.teacher, spec.h)
    facts: dict[str, Any] = {"tokens": len(material.text("completions").tokens)}
    frames = []
    for test in spec.tests:
        table = material.table(test)
        # An open test has nothing to go on when the suspect read nothing.
        if table.length or test not in OPEN:
            evidence = score(table, scheme)
            facts |= {f"{test}_{name}": value for name, value in _facts(evidence).items()}
            frames.append(
                pl.DataFrame(asdict(evidence.curve)).with_columns(
                    pl.col("score").cast(pl.Float64),
                    test=pl.lit(test),
                    is_last=pl.int_range(pl.len()) == pl.len() - 1,
                )
            )
    pl.concat(frames).write_parquet(folder / CURVES)
    return facts


def _facts(evidence: Evidence) -> dict[str, Any]:
    return {
        "log10_p": evidence.log10_p,
        "scored": int(evidence.curve.scored[-1]),
        "details": {
            "tokens": int(evidence.curve.tokens[-1]),
            "looks": evidence.looks,
            "effect": asdict(evidence.effect),
            "decoys": {**asdict(evidence.decoys), "sound": evidence.decoys.sound},
        },
    }
