-- What each δ and h costs in quality, beside the control and the evidence that it buys.
-- Variables: study (default: all).
SELECT
    q.study, q.answers, q.delta, q.h,
    round(q.perplexity, 2) AS perplexity,
    round(q.perplexity_low, 2) AS perplexity_low,
    round(q.perplexity_high, 2) AS perplexity_high,
    round(q.perplexity / q.control_perplexity, 2) AS times_control,
    round(q.repeated_share, 3) AS repeated_share,
    round(q.mean_tokens, 1) AS mean_tokens,
    round(d.log10_p, 1) AS log10_p
FROM quality AS q
LEFT JOIN detections AS d
    ON (d.study, d.role, d.h) = (q.study, 'marked', q.h)
    AND d.delta IS NOT DISTINCT FROM q.delta AND d.is_primary AND d.point IS NULL
WHERE q.point IS NULL AND q.study = coalesce(getvariable('study'), q.study)
ORDER BY q.study, q.answers, q.h NULLS FIRST, q.delta;
