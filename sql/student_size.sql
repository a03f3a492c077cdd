-- Evidence against the student model and its size.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, role, student_model, parameters,
    test, round(log10_p, 1) AS log10_p, round(log10_p_error, 1) AS error, repeats, detection_rate
FROM sweep_summary
WHERE list_contains(varied, 'student.model')
    AND study = coalesce(getvariable('study'), study)
    AND coalesce(test = getvariable('test'), is_primary)
ORDER BY study, sweep, h, delta, role, parameters;
