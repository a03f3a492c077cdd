"""What a study asks for, beside what the data folder has: done, stale or missing."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from radio_assets.corpus.settings import Source
from radio_assets.errors import InputError, KeyRingError, SettingError
from radio_assets.store.artifacts import Artifact, Artifacts, Order, file_digest
from radio_assets.store.folder import DataFolder
from radio_assets.store.keyring import KeyRing, StoredKey
from radio_assets.store.ledger import Ledger, StudyRecord
from radio_assets.study.settings import Cell, Speaker, Study
from radio_assets.workflows import specs
from radio_assets.workflows.graph import STAGES, Stage
from radio_assets.workflows.revisions import pinned

_TEACHING_TOKENS = 2**18


@dataclass(frozen=True, slots=True)
class Step:
    """One partition of one stage."""

    stage: Stage
    cell: Cell
    spec: specs.Spec | None
    """None until the key exists."""
    inputs: dict[str, "Step"]
    order: Order | None
    """None until every input is done."""
    artifact: Artifact | None
    previous: Artifact | None
    """What the study last had in this place."""

    @property
    def state(self) -> Literal["done", "stale", "missing"]:
        return "done" if self.artifact else "stale" if self.previous else "missing"

    @property
    def recorded(self) -> bool:
        """Done, and by this study rather than only by another with the same settings."""
        return self.artifact is not None and self.artifact == self.previous

    @property
    def first_undone(self) -> "Step | None":
        """Where work toward this step would start."""
        if self.artifact:
            return None
        return next(filter(None, (each.first_undone for each in self.inputs.values())), self)

    @property
    def why_stale(self) -> str | None:
        if self.artifact or not self.previous:
            return None
        old = dict(_flatten(self.previous.manifest.settings))
        new = dict(_flatten(asdict(self.spec))) if self.spec else old
        changes = [
            f"{name} changed from {_brief(old.get(name))} to {_brief(value)}"
            for name, value in new.items()
            if old.get(name) != value
        ]
        if changes:
            return "; ".join(changes)
        for role, step in self.inputs.items():
            if not step.artifact:
                return step.why_stale or f"{step.stage.name} is missing"
            if step.artifact.content != self.previous.manifest.inputs[role]["content"]:
                return f"{step.stage.name} changed"
        return "its inputs changed"

    def __str__(self) -> str:
        return self.stage.label(self.cell)


class Plan:
    """A snapshot: make a new one after any work."""

    def __init__(self, study: Study, folder: DataFolder) -> None:
        self.study, self.folder = study, folder
        self._artifacts = Artifacts(folder)
        self._addresses = {
            (entry.asset, Cell(entry.delta, entry.h)): entry.address
            for entry in Ledger(folder).read(study.name).entries
        }
        self._steps: dict[tuple[str, Cell], Step] = {}

    def steps(self, cells: list[Cell] | None = None) -> list[Step]:
        """All that the cells and their control need, in an order in which it can run."""
        return [
            self.step(stage.name, cell)
            for stage in STAGES.values()
            for cell in dict.fromkeys(map(stage.project, cells or self.study.grid.cells))
        ]

    def step(self, asset: str, cell: Cell) -> Step:
        stage = STAGES[asset]
        place = (asset, stage.project(cell))
        if place not in self._steps:
            spec = self._spec(stage, place[1])
            inputs = {role: self.step(name, cell) for role, name in stage.inputs.items()}
            made = {role: step.artifact for role, step in inputs.items() if step.artifact}
            ready = spec is not None and len(made) == len(inputs)
            order = Order(stage.kind, asdict(spec), made) if spec and ready else None
            artifact = self._artifacts.find(order.address) if order else None
            step = Step(stage, place[1], spec, inputs, order, artifact, self._previous(*place))
            self._steps[place] = step
        return self._steps[place]

    @cached_property
    def teacher(self) -> Speaker:
        return pinned(self.study.teacher, self.folder)

    @cached_property
    def student(self) -> Speaker:
        return pinned(self.study.student, self.folder)

    @cached_property
    def key(self) -> StoredKey | None:
        """None if it is still to be drawn."""
        ring, name = KeyRing(self.folder), self.study.key_name
        if not ring.path(name).exists():
            used = self._previous("watermark_key", Cell())
            if used and used.facts["name"] == name:
                raise KeyRingError(
                    f"The key file {ring.path(name)} is gone, and results depend on it. "
                    "Restore it, or set another key.name to start afresh."
                )
            return None
        stored = ring.load(name)
        for setting in ("scheme", "gamma"):
            wanted, actual = getattr(self.study.key, setting), getattr(stored.key, setting)
            if wanted not in (None, actual):
                raise KeyRingError(
                    f'key.{setting} is {wanted}, but the key "{name}" has {actual}. '
                    "Keys are never replaced: set another key.name."
                )
        return stored

    def check_decision(self) -> None:
        """Choosing the test or α after seeing p-values would make a false alarm likelier."""
        record, decision = Ledger(self.folder).read(self.study.name), self.study.detection
        changes = {
            "primary": (record.primary_test, record.primary_test != decision.primary),
            "alpha": (record.alpha, decision.alpha > (record.alpha or 1)),
        }
        for setting, (was, changed) in changes.items():
            if was and changed and self._has_scores(record):
                raise SettingError(
                    f"detection.{setting} was {was} when this study was scored, and must be fixed "
                    "beforehand. Set it back, or start afresh with another key.name."
                )

    def _has_scores(self, record: StudyRecord) -> bool:
        scored = [each for each in record.entries if each.asset == "detection_scores"]
        keys = {a.manifest.key_id for e in scored if (a := self._artifacts.find(e.address))}
        return self.key is not None and self.key.key.key_id in keys

    def _previous(self, asset: str, cell: Cell) -> Artifact | None:
        address = self._addresses.get((asset, cell))
        return self._artifacts.find(address) if address else None

    def _spec(self, stage: Stage, cell: Cell) -> specs.Spec | None:
        study = self.study
        quantized, tokens = study.training.method == "qlora", study.detection.read_tokens
        match stage.kind:
            case "key":
                return specs.KeySpec(self.key.name, self.key.key.key_id) if self.key else None
            case "prompts" if stage.name == "probe_prompts":
                return _prompts_spec("probes", study.probes)
            case "prompts":
                return _prompts_spec("prompts", study.prompts)
            case "dataset" if (stage.name, study.control.answers) == (
                "control_dataset",
                "original",
            ):
                return specs.OriginalsSpec()
            case "dataset":
                delta = None if cell.delta is None else float(cell.delta)  # 6 hashes unlike 6.0
                return specs.AnswersSpec(self.teacher, study.generation, delta, cell.h)
            case "adapter":
                return specs.AdapterSpec(self.student, study.training)
            case "completions":
                return specs.CompletionsSpec(self.student, study.probing, quantized)
            case "expectations":
                return specs.ExpectationsSpec(self.teacher)
            case "reading" if "adapter" in stage.inputs:
                return specs.ReadingSpec(self.student, quantized, self.teacher, tokens)
            case "reading":
                if stage.name == "teacher_on_unmarked":
                    tokens = max(tokens, _TEACHING_TOKENS)
                return specs.ReadingSpec(self.teacher, False, self.teacher, tokens)
            case _:
                assert cell.h is not None
                return specs.ScoresSpec(self.teacher, cell.h, stage.tests)


def _prompts_spec(section: str, source: Source) -> specs.PromptsSpec:
    try:
        return specs.PromptsSpec(source, file_digest(Path(source.file)) if source.file else None)
    except OSError as error:
        raise InputError(f"{section}.file: cannot read {source.file}: {error.strerror}.") from error


def _flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, list(value) if isinstance(value, tuple) else value


def _brief(value: Any) -> str:
    text = repr(value) if isinstance(value, str) and "\n" in value else str(value)
    return text if len(text) <= 40 else f"…{text[-24:]}"
