"""What an owner asks of an audit."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from radio_assets.errors import SettingError
from radio_assets.evidence.decisions import LOOKS
from radio_assets.evidence.names import Test
from radio_assets.models.settings import Sampling
from radio_assets.study.settings import Decision, Probing


class Audit(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    suspect: str
    key: str
    model: str | None = None
    api: Literal["chat", "completions"] = "chat"
    template: str | None = None
    text_column: str | None = None
    prompt_column: str | None = None
    probes: str | None = None
    reference: str | None = None
    unmarked: str | None = None
    marked: str | None = None
    test: Test | None = None
    alpha: float = Field(Decision().alpha, gt=0, le=0.05)
    h: int | None = None
    tokenizer: str | None = None
    max_tokens: int = Field(100_000, ge=1, le=LOOKS[-1])
    max_cost: float | None = Field(None, gt=0)
    price_in: float = Field(0, ge=0)
    price_out: float = Field(0, ge=0)
    temperature: float = Probing().temperature
    top_p: float = Probing().top_p
    max_new_tokens: int = Probing().max_new_tokens

    # These change no result, so they are no part of the plan and may differ on resuming.
    credential_env: str = Field("RADIO_API_KEY", pattern=r"^[A-Z_][A-Z0-9_]{0,63}$")
    concurrency: int = Field(8, ge=1, le=256)
    per_minute: float | None = Field(None, gt=0)
    timeout: float = Field(120, gt=0)

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.temperature, self.top_p, self.max_new_tokens)

    def cost(self, tokens_in: int, tokens_out: int) -> float:
        return (tokens_in * self.price_in + tokens_out * self.price_out) / 1e6


PACE = ("credential_env", "concurrency", "per_minute", "timeout")


def parse_audit(settings: dict[str, Any]) -> Audit:
    try:
        return Audit.model_validate(settings)
    except ValidationError as error:
        # Values are left out: one may be a credential in the wrong place.
        problems = [f"{each['loc'][0]}: {each['msg'].lower()}" for each in error.errors()]
        raise SettingError(f"{'; '.join(problems)}.") from None
