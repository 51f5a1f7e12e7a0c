-- cluster_terms, on any engine. From `labelled` (cluster_no, group_no, is_noise, weight, body) to `answer`.

-- Weights go on a binary grid so coarse that their sums are exact, and so the same in any order.
counted AS (SELECT * FROM labelled WHERE weight > 0 AND weight < CAST('inf' AS DOUBLE)),
texts AS MATERIALIZED (
    SELECT cluster_no, group_no, is_noise, body, sum(ceil(weight / step) * step) AS weight
    FROM counted CROSS JOIN (SELECT least(1, pow(2, ceil(log2(count(*) * max(weight))) - 51)) AS step FROM counted) AS grid
    GROUP BY cluster_no, group_no, is_noise, body
),
sizes AS MATERIALIZED (
    SELECT *, sum(own_texts) OVER (PARTITION BY group_no) - own_texts AS other_texts
    FROM (
        SELECT cluster_no, group_no, is_noise, sum(weight) AS size,
            sum(CASE WHEN body IS NOT NULL THEN weight ELSE 0 END) AS own_texts
        FROM texts GROUP BY cluster_no, group_no, is_noise
    ) AS summed
),

-- A token is a word, a sign or, in a script without spaces, about a syllable. A term is a few tokens in a row,
-- with spaces between them until the end. It counts once in a text.
tokenized AS (SELECT *, $tokens AS tokens, $longest_term AS longest FROM texts WHERE body IS NOT NULL),
mentions AS (SELECT cluster_no, group_no, weight, $each_term AS term FROM tokenized),
counts AS MATERIALIZED (
    SELECT cluster_no, group_no, term, sum(weight) AS own_count
    FROM mentions WHERE term IS NOT NULL GROUP BY cluster_no, group_no, term
),
totals AS (SELECT group_no, term, sum(own_count) AS total FROM counts GROUP BY group_no, term),
-- Longer texts have more of every word. `stretch` is how many times more tokens a cluster's texts have than the
-- others, if more. Whole numbers add up alike in any order.
lengths AS (
    SELECT counts.cluster_no, counts.group_no, own_texts, other_texts,
        sum(ceil(own_count / (own_texts + other_texts) * 1e10)) AS own_tokens
    FROM counts JOIN sizes ON sizes.cluster_no = counts.cluster_no
    WHERE NOT contains(term, ' ') GROUP BY counts.cluster_no, counts.group_no, own_texts, other_texts
),
stretches AS (
    SELECT cluster_no, greatest(1, own_tokens / own_texts * other_texts
        / greatest(1, sum(own_tokens) OVER (PARTITION BY group_no) - own_tokens)) AS stretch
    FROM lengths
),

-- A term marks a cluster if a clearly larger share of its texts have it than of the others. Those are stretched
-- to its texts' length, and include a twentieth of the cluster, so that their share is never 0. The score is the
-- Poisson deviance of the two shares: near 0 for a word that is common everywhere, in whatever language.
marking AS MATERIALIZED (
    SELECT cluster_no, term, own_share, own_share / other_share AS lift,
        own_share * ln(own_share / other_share) - own_share + other_share AS score
    FROM (
        SELECT counts.cluster_no, counts.term, own_count / own_texts AS own_share,
            (stretch * (total - own_count) + own_count / 20) / (other_texts + own_texts / 20) AS other_share
        FROM counts
        JOIN totals ON totals.group_no = counts.group_no AND totals.term = counts.term
        JOIN sizes ON sizes.cluster_no = counts.cluster_no
        JOIN stretches ON stretches.cluster_no = counts.cluster_no
        WHERE is_noise = 0
    ) AS shares
    WHERE own_share >= 1.5 * other_share AND $term_is_wording
),

-- A phrase must begin and end with words that are telling themselves, which rules out "the rate" and "rate of".
-- That cannot be asked of Thai and its like, where a token is little more than a letter, and a word has many parts.
candidates AS MATERIALIZED (
    SELECT * FROM (
        SELECT phrase.cluster_no, concat(' ', phrase.term, ' ') AS term, phrase.own_share, phrase.score,
            concat(' ', $first_token, ' ', $second_token, ' ') AS head,
            concat(' ', $next_to_last_token, ' ', $last_token, ' ') AS tail,
            row_number() OVER (
                PARTITION BY phrase.cluster_no
                -- A lone Chinese character is more often part of several words than a word itself.
                ORDER BY phrase.score / CASE WHEN length(phrase.term) = 1 THEN 4 ELSE 1 END DESC,
                    length(phrase.term) DESC, phrase.term ASC
            ) AS place
        FROM marking AS phrase
        LEFT JOIN marking AS first_word
            ON first_word.cluster_no = phrase.cluster_no AND first_word.term = $first_token
        LEFT JOIN marking AS last_word
            ON last_word.cluster_no = phrase.cluster_no AND last_word.term = $last_token
        WHERE NOT $phrase_is_a_letter
            AND (first_word.score * CASE WHEN first_word.lift >= 3 THEN 25 ELSE 3 END >= phrase.score OR $phrase_starts_with_letter)
            AND (last_word.score * CASE WHEN last_word.lift >= 3 THEN 25 ELSE 3 END >= phrase.score OR $phrase_ends_with_letter)
    ) AS ranked
    WHERE place <= $most_candidates * CASE WHEN $term_has_letters THEN 4 ELSE 1 END
),

-- A term gives way to a longer one that it is mostly part of. Then so does one that repeats part of a better term.
-- One of the greatest length may end inside a word, so it goes last.
whole AS (
    SELECT * FROM candidates AS part
    WHERE NOT EXISTS (
        SELECT 1 FROM candidates AS longer
        WHERE longer.cluster_no = part.cluster_no AND longer.own_share >= 0.7 * part.own_share
            AND longer.place <> part.place AND contains(longer.term, part.term)
    )
),
chosen AS MATERIALIZED (
    SELECT * FROM (
        SELECT cluster_no, term, score,
            row_number() OVER (PARTITION BY cluster_no ORDER BY $term_is_cut_off ASC, place ASC) AS place
        FROM whole AS later
        WHERE NOT EXISTS (
            SELECT 1 FROM whole AS better
            WHERE better.cluster_no = later.cluster_no AND better.place < later.place AND (
                contains(better.term, later.term) OR contains(better.term, later.head) OR contains(better.term, later.tail)
            )
        )
    ) AS ranked
    WHERE place <= greatest($max_terms, 10)
),
shown AS (SELECT *, $term_as_written AS written FROM chosen),

-- A name has no word twice, nor two that begin alike, as "fee" and "fees" do.
named AS (
    SELECT cluster_no, concat_ws(', ',
        max(CASE WHEN place = 1 THEN written END),
        max(CASE WHEN place = 2 THEN written END),
        max(CASE WHEN place = 3 THEN written END)
    ) AS name
    FROM (
        SELECT cluster_no, written, row_number() OVER (PARTITION BY cluster_no ORDER BY place ASC) AS place
        FROM shown AS later
        WHERE NOT EXISTS (
            SELECT 1 FROM chosen AS better
            WHERE better.cluster_no = later.cluster_no AND better.place < later.place AND (
                $terms_overlap
                OR contains(better.term, rtrim(left(later.term, 6))) OR contains(later.term, rtrim(left(better.term, 6)))
            )
        ) AND (place = 1 OR NOT $term_is_cut_off)
    ) AS ranked
    GROUP BY cluster_no
),

-- An example has much of its cluster's terms for its length. Whole numbers add up alike in any order.
examples AS (
    SELECT cluster_no, body, row_number() OVER (
        PARTITION BY cluster_no ORDER BY points / sqrt(length(body) + 40) DESC, weight DESC, body ASC
    ) AS place
    FROM (
        SELECT spaced.cluster_no, body, weight,
            sum(CASE WHEN contains(all_tokens, term) THEN ceil(score * 1e6) ELSE 0 END) AS points
        FROM (SELECT cluster_no, body, weight, concat(' ', $joined_tokens, ' ') AS all_tokens FROM tokenized) AS spaced
        LEFT JOIN chosen ON chosen.cluster_no = spaced.cluster_no
        GROUP BY spaced.cluster_no, body, weight
    ) AS scored
),

answer AS MATERIALIZED (
    SELECT sizes.cluster_no, name, coalesce(terms, $no_texts) AS terms, coalesce(examples, $no_texts) AS examples, size
    FROM sizes
    LEFT JOIN named ON named.cluster_no = sizes.cluster_no
    LEFT JOIN (
        SELECT cluster_no, $listed_terms AS terms FROM shown WHERE place <= $max_terms GROUP BY cluster_no
    ) AS term_lists ON term_lists.cluster_no = sizes.cluster_no
    LEFT JOIN (
        SELECT cluster_no, $listed_examples AS examples FROM examples WHERE place <= $max_examples GROUP BY cluster_no
    ) AS example_lists ON example_lists.cluster_no = sizes.cluster_no
    WHERE is_noise = 0
)
