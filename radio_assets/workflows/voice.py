"""Text in and out of one model: its tokenizer, its prompt template and its stop tokens."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from jinja2 import TemplateError
from transformers import GenerationConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from radio_assets.errors import ModelError
from radio_assets.store.folder import DataFolder
from radio_assets.study.settings import CHAT, Speaker, Student
from radio_assets.watermark.vocabulary import fingerprint, load_config, load_tokenizer
from radio_assets.workflows.revisions import pinned


class Voice:
    def __init__(self, speaker: Speaker) -> None:
        self._speaker = speaker
        name, revision = speaker.model, speaker.revision
        self.config = load_config(name, revision)
        if self.config.model_type not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            raise ModelError(f"{name} is not a causal language model.")
        self.tokenizer = load_tokenizer(name, revision)
        if speaker.template == CHAT and not self.tokenizer.chat_template:
            raise ModelError(
                f'{name} has no chat template. Set its template, such as "Q: {{prompt}}\\nA:".'
            )
        if self.tokenizer.eos_token_id is None:
            raise ModelError(f"{name} has no end-of-text token, so it could never stop.")
        self.end_token: int = self.tokenizer.eos_token_id
        self.stop_tokens = {self.end_token}
        # Chat models often end their turn on a token that only this optional file names.
        with suppress(OSError):
            more = GenerationConfig.from_pretrained(name, revision=revision or "main").eos_token_id
            self.stop_tokens |= set(more) if isinstance(more, list) else {more} - {None}

    def speaks_like(self, other: "Voice") -> bool:
        """Whether the other's token ids mean the same here."""
        fits = len(other.tokenizer) <= self.config.get_text_config().vocab_size
        return fits and self._vocabulary == other._vocabulary

    @cached_property
    def _vocabulary(self) -> str:
        return fingerprint(self.tokenizer)

    def render(self, prompt: str) -> str:
        """All that the model sees."""
        if self._speaker.template != CHAT:
            return self._speaker.template.replace("{prompt}", prompt)
        turn = [{"role": "user", "content": prompt}]
        try:
            return str(
                self.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
            )
        except TemplateError as error:
            raise ModelError(
                f"The chat template of {self._speaker.model} fails: {error}"
            ) from error

    def encode(self, prompts: Sequence[str]) -> list[list[int]]:
        # A chat template spells its own start token.
        encodings = self.tokenizer.backend_tokenizer.encode_batch_fast(
            [self.render(prompt) for prompt in prompts],
            add_special_tokens=self._speaker.template != CHAT,
        )
        return [each.ids for each in encodings]

    def decode(self, answers: Sequence[Sequence[int]]) -> list[str]:
        return self.tokenizer.backend_tokenizer.decode_batch(answers, skip_special_tokens=True)


@cache
def voice_of(speaker: Speaker) -> Voice:
    """`speaker` is pinned to a revision, so its voice never changes."""
    return Voice(speaker)


def speaker_for(model: str, folder: DataFolder, template: str | None = None) -> Speaker:
    """A model that a user named. Without a template it gets its own, or else a student's."""
    if (local := Path(model).expanduser()).is_dir() or model.startswith((".", "~")):
        model = str(local.resolve())
    speaker = pinned(Speaker(model), folder)
    if template is None and not load_tokenizer(model, speaker.checkpoint.revision).chat_template:
        template = Student(model).template
    return replace(speaker, template=template or CHAT)
