-- The evidence that survives edits, paraphrase or clean fine-tuning, and what that cost the student.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, setting, round(kept_share, 2) AS kept_share, round(perplexity, 1) AS perplexity,
    test, log10_p, error, repeats, detection_rate
FROM sweep_findings(getvariable('study'), getvariable('test'))
WHERE regexp_matches(setting, '(^|, )(data[.]edited|paraphraser[.]|retraining[.])')
ORDER BY study, sweep, h, delta, data_edited, retraining_rows, paraphraser_model;
