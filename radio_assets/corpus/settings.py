"""Where prompts come from."""

from dataclasses import dataclass
from typing import Literal

from radio_assets.errors import require


@dataclass(frozen=True, slots=True)
class Source:
    """A local `file` or a hub `dataset`. Alpaca's and OpenAssistant's columns are recognised."""

    file: str | None = None
    dataset: str | None = None
    split: str = "train"
    revision: str | None = None
    column: str | None = None
    limit: int | None = None
    order: Literal["file", "shuffled"] = "file"

    def __post_init__(self) -> None:
        require((self.file is None) != (self.dataset is None), "give either file or dataset")
        require(self.limit is None or self.limit >= 1, "limit must be at least 1")

    @property
    def name(self) -> str:
        return self.file or self.dataset or ""
