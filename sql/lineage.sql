-- One p-value with all that is behind it: of those that match, the smallest by a primary test.
-- Variables: study, delta, h, test and point (default: any). δ = 0 is the control.
SELECT *
FROM lineage
WHERE study = coalesce(getvariable('study'), study)
    AND delta IS NOT DISTINCT FROM coalesce(getvariable('delta')::DOUBLE, delta)
    AND h = coalesce(getvariable('h')::INTEGER, h)
    AND test = coalesce(getvariable('test'), test)
    AND point IS NOT DISTINCT FROM coalesce(getvariable('point'), point)
ORDER BY is_primary DESC, log10_p
LIMIT 1;
