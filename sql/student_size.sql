-- Evidence against the student model and its size.
-- Variables: study (default: all), test (default: the primary one).
SELECT
    study, delta, h, role, student_model, parameters,
    test, log10_p, error, repeats, detection_rate
FROM sweep_findings(getvariable('study'), getvariable('test'))
WHERE list_contains(varied, 'student.model')
ORDER BY study, sweep, h, delta, role, parameters;
