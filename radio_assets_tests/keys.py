import random

from radio_assets.watermark.key import Key, scheme_class


def seeded_key(seed, scheme="greenlist", **settings):
    secret = random.Random(seed).getrandbits(scheme_class(scheme).secret_bits)
    return Key(secret, "salt", scheme, **settings)
