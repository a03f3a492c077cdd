"""A random-weight Llama small enough to teach, train and probe in seconds."""

import itertools
import json
import random

WORDS = ["".join(letters) for letters in itertools.product("bdklmst", "aeiou", "nr")]
CHAT = (
    "{% for message in messages %}<user> {{ message.content }} {% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


def save_tiny_model(folder, seed=0, words=WORDS):
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    # Whole words, so that decoding and tokenizing again gives the same tokens.
    special = ["<unk>", "<eos>", "<user>", "<assistant>"]
    vocabulary = {word: index for index, word in enumerate(special + words)}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="<unk>", eos_token="<eos>", chat_template=CHAT
    )
    tokenizer.save_pretrained(folder)

    torch.manual_seed(seed)
    config = LlamaConfig(
        vocab_size=len(vocabulary),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=256,
        initializer_range=0.08,
        bos_token_id=None,
        eos_token_id=1,
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


def sentences(count, seed, length=5):
    draw = random.Random(seed)
    return [" ".join(draw.choices(WORDS, k=length)) for _ in range(count)]


def save_tiny_study(folder, model, name="tiny", extra=""):
    """A 2 × 2 study whose strong cell is detected. `extra` goes into a file that extends it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "prompts.txt").write_text("\n".join(sentences(160, seed=1)))
    (folder / "probes.txt").write_text("\n".join(sentences(96, seed=2)))
    (folder / "base.toml").write_text(
        f"""
        grid = {{ delta = [2, 6], h = [1, 2] }}
        prompts.file = "prompts.txt"
        probes.file = "probes.txt"
        teacher.model = {json.dumps(str(model))}
        student = {{ model = {json.dumps(str(model))}, template = "<user> {{prompt}} <assistant>" }}
        generation.max_new_tokens = 48
        probing.max_new_tokens = 48
        detection.read_tokens = 1000
        training = {{ rank = 16, alpha = 32, epochs = 5, learning_rate = 0.01 }}
        """
    )
    path = folder / f"{name}.toml"
    path.write_text(f'extends = "base.toml"\n{extra}')
    return path
