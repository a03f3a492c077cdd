-- The evidence that survives edits, paraphrase or clean fine-tuning, and what that cost the student.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, setting, round(kept_share, 2) AS kept_share, round(perplexity, 1) AS perplexity,
    test, round(log10_p, 1) AS log10_p, round(log10_p_error, 1) AS error, repeats, detection_rate
FROM sweep_summary
WHERE regexp_matches(setting, '(^|, )(data[.]edited|paraphraser[.]|retraining[.])')
    AND study = coalesce(getvariable('study'), study)
    AND coalesce(test = getvariable('test'), is_primary)
ORDER BY study, sweep, h, delta, data_edited, retraining_rows, paraphraser_model;
