-- For each test, the share of marked rows from which every larger one is found, in every repeat.
-- Variables: p (default: 1e-5), study (default: all).
WITH shares AS (
    SELECT
        *,
        nullif(trim(regexp_replace(setting, 'data[.]share = [^,]*(, )?', ''), ', '), '') AS given,
        max(data_share) FILTER (WHERE log10_p >= log10(coalesce(getvariable('p')::DOUBLE, 1e-5)))
            OVER (PARTITION BY study, sweep, delta, h, test, given) AS missed
    FROM sweeps
    WHERE list_contains(varied, 'data.share') AND data_share > 0
        AND study = coalesce(getvariable('study'), study)
)
SELECT
    study, sweep, delta, h, given, test,
    min(data_share) FILTER (WHERE data_share > coalesce(missed, 0)) AS smallest_found,
    max(missed) AS largest_missed
FROM shares
GROUP BY ALL
ORDER BY study, sweep, h, delta, given, test;
