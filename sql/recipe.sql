-- Evidence against the way of fine-tuning.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, setting, round(perplexity, 1) AS perplexity,
    test, round(log10_p, 1) AS log10_p, round(log10_p_error, 1) AS error, repeats, detection_rate
FROM sweep_summary
WHERE regexp_matches(setting, '(^|, )training[.]')
    AND study = coalesce(getvariable('study'), study)
    AND coalesce(test = getvariable('test'), is_primary)
ORDER BY study, sweep, h, delta, training_method, training_epochs, training_rank, setting;
