import random

from radio_assets.watermark.key import Key, scheme_class


def seeded_key(seed, scheme="greenlist", **settings):
    secret = random.Random(seed).getrandbits(scheme_class(scheme).secret_bits)
    gamma = {} if scheme_class(scheme).has_gamma else {"gamma": None}
    return Key(secret, "salt", scheme, **gamma, **settings)
