-- The student's tokens from which p stays under a threshold; empty if it ends above it.
-- Variables: p (default: 1e-6), study (default: all).
SELECT *
FROM tokens_to_reach(coalesce(getvariable('p')::DOUBLE, 1e-6))
WHERE study = coalesce(getvariable('study'), study)
ORDER BY study, point, test, h, delta;
