"""The models and real prompts that the inference benchmarks share."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from benchmarks.harness import Options
from radio_assets.models.settings import Checkpoint
from radio_assets.watermark.vocabulary import load_tokenizer

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"
GPT2 = "openai-community/gpt2"

_LONG_TOKENS = range(200, 400)


@dataclass(frozen=True, slots=True)
class Workload:
    options: Options
    model: str
    source: Literal["Alpaca", "OpenAssistant", "long"]
    count: int
    new_tokens: int
    best_peer_batch: int

    def __str__(self) -> str:
        prompts = f"{self.options.scaled(self.count)} {self.source} prompts"
        return f"{Path(self.model).name}, {prompts}, up to {self.new_tokens} tokens"

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.model, precision=self.options.precision)

    @property
    def peer_batch(self) -> int:
        return self.options.peer_batch or self.best_peer_batch

    def stop_token(self) -> Any:
        return load_tokenizer(self.model).eos_token_id

    def prompts(self) -> list[list[int]]:
        tokenizer: Any = load_tokenizer(self.model)
        prompts: list[list[int]] = []
        for text in self._texts():
            if tokenizer.chat_template:
                turns = [{"role": "user", "content": text}]
                text = tokenizer.apply_chat_template(
                    turns, add_generation_prompt=True, tokenize=False
                )
            tokens = tokenizer.encode(text, add_special_tokens=False)
            if self.source != "long" or len(tokens) in _LONG_TOKENS:
                prompts.append(tokens)
            if len(prompts) == self.options.scaled(self.count):
                break
        return prompts

    def answers(self) -> list[list[int]]:
        """Alpaca's own answers to its prompts."""
        texts = [row["output"] for row in self._alpaca()[: self.options.scaled(self.count)]]
        rows = load_tokenizer(self.model)(texts, add_special_tokens=False).input_ids
        return [row[: self.new_tokens] for row in rows]

    def _texts(self) -> list[str]:
        if self.source == "Alpaca":
            return [f"{row['instruction']}\n\n{row['input']}".strip() for row in self._alpaca()]
        name, column = ("texts", "text") if self.source == "long" else ("prompts", "prompt")
        with self.options.file(f"oasst1_en_{name}.jsonl").open(encoding="utf-8") as lines:
            return [json.loads(line)[column] for line in lines]

    def _alpaca(self) -> list[dict[str, str]]:
        return json.loads(self.options.file("alpaca_9k.json").read_bytes())
