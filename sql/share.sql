-- Evidence against the share of marked rows.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, setting, data_share, row_count,
    test, log10_p, error, repeats, detection_rate
FROM sweep_findings(getvariable('study'), getvariable('test'))
WHERE list_contains(varied, 'data.share')
ORDER BY study, sweep, h, delta, data_read, data_share, setting;
