"""Test a file of texts for a key's mark."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from radio_assets.corpus.texts import Text, TextFile
from radio_assets.errors import InputError, SettingError
from radio_assets.evidence.count import Detection, Tally, count_each
from radio_assets.evidence.passages import Passages
from radio_assets.store.artifacts import Artifacts
from radio_assets.store.folder import DataFolder
from radio_assets.store.keyring import StoredKey
from radio_assets.watermark.key import check_window
from radio_assets.watermark.vocabulary import load_tokenizer
from radio_assets.workflows.keys import check_vocabulary

_CHARACTERS_AT_ONCE = 1_000_000


@dataclass(frozen=True, slots=True)
class FileDetection:
    texts: int
    overall: Detection
    per_text: dict[int, Detection]
    """By row number; empty unless asked for."""


def window_for(stored: StoredKey, asked: int | None, folder: DataFolder) -> int:
    """A wrong h reads as no evidence, so it is never guessed."""
    h = stored.key.h if asked is None else asked
    if h is None:
        manifests = [each.manifest for each in Artifacts(folder).all()]
        used = {
            each.settings["h"]
            for each in manifests
            if (each.kind, each.key_id) == ("dataset", stored.key.key_id)
        }
        if len(used) != 1:
            raise SettingError(f'The key "{stored.name}" has no one window size. Give it with --h.')
        (h,) = used
    check_window(h)
    return h


def detect_file(
    file: TextFile,
    stored: StoredKey,
    h: int,
    *,
    tokenizer: str | None = None,
    per_text: bool = False,
) -> FileDetection:
    """`tokenizer` says where the key's tokenizer is, if not where the key was made."""
    name = tokenizer or stored.tokenizer
    if name is None:
        raise SettingError(f'The key "{stored.name}" names no tokenizer. Give it with --tokenizer.')
    loaded = load_tokenizer(name, None if tokenizer else stored.tokenizer_revision)
    check_vocabulary(stored, loaded)
    scheme = stored.key.colouring()
    tally, each, texts = Tally(scheme), dict[int, Detection](), 0

    def tokenized(batch: list[Text]) -> Passages:
        prompts = [text.prompt for text in batch] if file.prompt_columns else None
        return Passages.from_texts(loaded, [text.text for text in batch], h, prompts)

    for batch, passages in _one_ahead(tokenized, _batches(file)):
        tally.add(passages)
        if per_text:
            each.update(
                zip((text.row for text in batch), count_each(passages, scheme), strict=True)
            )
        texts += len(batch)
    if not texts:
        raise InputError(f'The column "{file.text_column}" has no text in it.')
    return FileDetection(texts, tally.result(), each)


def _batches(file: TextFile) -> Iterator[list[Text]]:
    batch, size = [], 0
    for text in file:
        batch.append(text)
        size += len(text.text) + len(text.prompt)
        if size >= _CHARACTERS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _one_ahead(
    work: Callable[[list[Text]], Passages], batches: Iterator[list[Text]]
) -> Iterator[tuple[list[Text], Passages]]:
    """The tokenizer frees the interpreter, so reading and scoring hide behind it."""
    with ThreadPoolExecutor(2) as pool:
        pending = []
        for batch in batches:
            pending.append((batch, pool.submit(work, batch)))
            if len(pending) > 2:
                ready, future = pending.pop(0)
                yield ready, future.result()
        yield from ((ready, future.result()) for ready, future in pending)
