-- Evidence against the number of training rows.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, setting, row_count,
    test, log10_p, error, repeats, detection_rate
FROM sweep_findings(getvariable('study'), getvariable('test'))
WHERE list_contains(varied, 'data.rows')
ORDER BY study, sweep, h, delta, row_count, setting;
