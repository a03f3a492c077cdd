-- Evidence against the way of fine-tuning.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, setting, round(perplexity, 1) AS perplexity,
    test, log10_p, error, repeats, detection_rate
FROM sweep_findings(getvariable('study'), getvariable('test'))
WHERE regexp_matches(setting, '(^|, )training[.]')
ORDER BY study, sweep, h, delta, training_method, training_epochs, training_rank, setting;
