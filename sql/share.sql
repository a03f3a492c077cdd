-- Evidence against the share of marked rows.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, setting, data_share, row_count,
    test, round(log10_p, 1) AS log10_p, round(log10_p_error, 1) AS error, repeats, detection_rate
FROM sweep_summary
WHERE list_contains(varied, 'data.share')
    AND study = coalesce(getvariable('study'), study)
    AND coalesce(test = getvariable('test'), is_primary)
ORDER BY study, sweep, h, delta, data_read, data_share, setting;
