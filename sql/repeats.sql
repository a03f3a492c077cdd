-- Each point of a sweep that was repeated with fresh keys and seeds: mean, range and detection rate.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, setting, round(log10_p_low, 1) AS lowest, round(log10_p_high, 1) AS highest,
    test, log10_p, error, repeats, detection_rate
FROM sweep_findings(getvariable('study'), getvariable('test'))
WHERE repeats > 1
ORDER BY study, sweep, h, delta, log10_p DESC;
