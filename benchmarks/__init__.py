"""Radio against its peers: `python -m benchmarks [names...]`.

Any module here that defines `cases(options: Options) -> list[Case]` is a benchmark of that name.
"""
