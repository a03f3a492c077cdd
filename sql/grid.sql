-- log10 p with a row for each δ and a column for each h. δ = 0 is the control, at its lowest.
-- Variables: study (default: all).
PIVOT (
    SELECT study, test, delta, 'h=' || h AS h, log10_p
    FROM detections
    WHERE point IS NULL AND study = coalesce(getvariable('study'), study)
)
ON h
USING round(min(log10_p), 1)
ORDER BY study, test, delta;
