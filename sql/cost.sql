-- What the tokens that reach a threshold would cost, bought from an API. Prompts are not counted.
-- Variables: price for 1,000 tokens (default: 0.002), p (default: 1e-6), study (default: all).
SELECT
    *,
    coalesce(getvariable('price')::DOUBLE, 0.002) AS price_per_1000,
    tokens_needed * price_per_1000 / 1000 AS cost
FROM tokens_to_reach(coalesce(getvariable('p')::DOUBLE, 1e-6))
WHERE study = coalesce(getvariable('study'), study)
ORDER BY study, point, test, h, delta;
