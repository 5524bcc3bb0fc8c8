"""What a sample says of the codes that did not map. It needs the mapping's tables."""

from etl import icd
from etl.engines import Engine
from etl.icd import ICD9_SHAPE, ICD10_SHAPE
from etl.mapping import UNMAPPED, is_icd_vocabulary
from etl.summary import Row

# Two systems of primary care have codes that are also ICD-10's, for other diseases.
PADDED = "^[0-9A-Za-z]{3}[0-9A-Za-z.][.]$"  # Read codes fill five places with dots
ICPC = "^[ABDFHKLNPRSTUWXYZ][0-9]{2}([.]0[0-9])?$"


def code_system_evidence(engine: Engine) -> list[Row]:
    """For each record type, how its diagnoses that nothing identifies fit the two systems."""
    return engine.rows(
        f"""SELECT record_type, count(*) AS all_rows, count(written) AS rows,
                count(*) FILTER (WHERE nine OR ten) AS fitting,
                count(*) FILTER (WHERE nine AND NOT ten) AS only_icd9,
                count(*) FILTER (WHERE ten AND NOT nine) AS only_icd10,
                count(*) FILTER (WHERE regexp_matches(written, '[A-Z]{{3}}| ')) AS words,
                count(*) FILTER (WHERE ten AND regexp_matches(source_value, '{PADDED}')) AS padded,
                count(*) FILTER (WHERE ten AND NOT regexp_matches(written, '{ICPC}')) AS not_icpc
            FROM (
                SELECT record_type, source_value, written,
                    icd9cm IS NOT NULL AS nine, known.category IS NOT NULL AS ten
                FROM (SELECT record_type, source_value,
                    IF({is_icd_vocabulary("split_part(code, '/', 1)")}, NULL,
                    {icd.tidy("source_value")}) AS written
                    FROM events WHERE kind = 'diagnosis')
                LEFT JOIN gem ON icd9cm = IF(regexp_matches(written, '{ICD9_SHAPE}'),
                    replace(written, '.', ''), NULL)
                LEFT JOIN known_categories known
                    ON known.category = IF(regexp_matches(written, '{ICD10_SHAPE}'), left(written, 3), NULL))
            GROUP BY record_type ORDER BY record_type"""
    )


def count_short_icd9(engine: Engine) -> int:
    """Unmapped ICD-9-CM diagnoses that are the beginning of a longer code."""
    return engine.count(
        f"""diagnoses WHERE route = '{UNMAPPED}' AND vocabulary = 'ICD9CM'
            AND replace(split_part(code, '/', 2), '.', '') IN (
                SELECT left(icd9cm, 3) FROM gem WHERE length(icd9cm) > 3
                UNION SELECT left(icd9cm, 4) FROM gem WHERE length(icd9cm) > 4)"""
    )
