"""One request to an OpenAI-compatible endpoint. It never retries: each attempt must be paid for."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import openai

from radio_assets.endpoints.replies import Reply, parse_reply
from radio_assets.errors import EndpointError
from radio_assets.models.settings import Sampling

_LONGEST_REPLY = 5_000_000
_BAD_PROMPT = (400, 413, 422)


@dataclass(frozen=True, slots=True)
class Setback:
    """A failure that another attempt may mend."""

    cause: str
    maybe_billed: bool
    retry_after: float | None = None


class Endpoint:
    def __init__(
        self,
        url: str,
        model: str,
        api: Literal["chat", "completions"],
        credential: str | None,
        timeout: float,
    ) -> None:
        self._url, self._model, self._api, self._credential = url, model, api, credential
        self._limit_name = "max_tokens"
        self.has_answered, self._early_errors = False, 0
        # The client would fill these in from the environment, and send them to the suspect.
        ambient = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        private = ["OpenAI-Organization", "OpenAI-Project", *(h.split(":")[0] for h in ambient)]
        headers: dict[str, Any] = {
            name.strip(): openai.Omit()
            for name in private
            if name.strip().lower() != "authorization"
        }
        self._client = openai.OpenAI(
            base_url=url,
            api_key=credential or "none",
            timeout=timeout,
            max_retries=0,
            default_headers=headers | {"Authorization": f"Bearer {credential or 'none'}"},
            # A suspect must not steer requests to another address.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def ask(self, prompt: str, sampling: Sampling) -> Reply | Setback:
        settings: dict[str, Any] = {
            "model": self._model,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            self._limit_name: sampling.max_new_tokens,
        }
        try:
            if self._api == "chat":
                settings["messages"] = [{"role": "user", "content": prompt}]
                raw = self._client.chat.completions.with_raw_response.create(**settings).text
            else:
                raw = self._client.completions.with_raw_response.create(
                    prompt=prompt, **settings
                ).text
        except openai.APITimeoutError:
            return Setback("it timed out", maybe_billed=True)
        except openai.APIConnectionError as error:
            unsent = type(error.__cause__).__name__ == "ConnectError"
            if unsent and not self.has_answered:
                raise EndpointError(f"Cannot connect to {self._url}: {error.__cause__}.") from None
            return Setback("the connection failed", maybe_billed=not unsent)
        except openai.APIStatusError as error:
            return self._after(error)
        reply = parse_reply(self._scrub(raw)) if len(raw) <= _LONGEST_REPLY else None
        self.has_answered |= reply is not None
        return reply or Setback("its reply was no completion", maybe_billed=True)

    def _after(self, error: openai.APIStatusError) -> Reply | Setback:
        status, raw = error.status_code, self._scrub(error.response.text[:_LONGEST_REPLY])
        cause = f"it answered {status}: {' '.join(raw.split())[:300]}"
        if status == 500 and not self.has_answered:
            self._check_model(cause)
        if "insufficient_quota" not in raw and (status in (408, 409, 429) or status >= 500):
            return Setback(cause, status not in (429, 503), _retry_after(error.response.headers))
        if status in _BAD_PROMPT:
            if "max_completion_tokens" in raw and self._limit_name == "max_tokens":
                self._limit_name = "max_completion_tokens"
                return Setback(cause, maybe_billed=False, retry_after=0)
            # Once requests are known to be right, it is the prompt that was turned down.
            if self.has_answered or "content_filter" in raw or "content_policy" in raw:
                return Reply("", "refused", raw, (0, 0))
        advice = {
            **dict.fromkeys(range(300, 400), "redirects, which is not followed"),
            401: "refused the credential",
            403: "refused the credential",
            429: "says that the account's quota is spent",
        }.get(status, f'does not serve the model "{self._model}" with these settings')
        raise EndpointError(f"{self._url} {advice}; {cause}")

    def _check_model(self, cause: str) -> None:
        """Some servers answer a wrong name with 500. A list can be partial, so one is excused."""
        self._early_errors += 1
        if self._early_errors < 2:
            return
        try:
            served = [str(each.id) for each in self._client.models.list().data]
        except (openai.APIError, AttributeError, TypeError, ValueError):
            return
        if self._model not in served:
            listed = self._scrub(", ".join(served))[:300] or "none"
            raise EndpointError(
                f'{self._url} does not serve the model "{self._model}"; {cause}. It lists: {listed}'
            )

    def _scrub(self, text: str) -> str:
        """Servers quote a credential back. A short one is a placeholder, maybe a common word."""
        secret = self._credential
        return text.replace(secret, "[credential]") if secret and len(secret) >= 8 else text


def _retry_after(headers: Any) -> float | None:
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
