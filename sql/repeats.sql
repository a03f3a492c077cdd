-- Each point of a sweep that was repeated with fresh keys and seeds: mean, range and detection rate.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, setting, round(log10_p_low, 1) AS lowest, round(log10_p_high, 1) AS highest,
    test, round(log10_p, 1) AS log10_p, round(log10_p_error, 1) AS error, repeats, detection_rate
FROM sweep_summary
WHERE repeats > 1
    AND study = coalesce(getvariable('study'), study)
    AND coalesce(test = getvariable('test'), is_primary)
ORDER BY study, sweep, h, delta, log10_p DESC;
