"""A site's own maps to ICD-10: filled-in lists of codes, Usagi exports, and Denmark's ICD-8 map."""

from pathlib import Path

from etl import icd
from etl.concepts import IS_VALID
from etl.errors import ExtractError
from etl.extract import Reader, Table
from etl.sql import union

CODE_MAP = Table(
    "the code map",
    {"code": "text"},
    {
        "icd10": "text",
        "target": "integer",
        "mappingstatus": "text",
        "mappingtype": "text",
        "invalid_reason": "text",
    },
    {
        "code": ("sourcecode", "source_code"),
        "target": ("conceptid", "targetconceptid", "target_concept_id"),
    },
)
ICD8_MAP = Table(
    "the ICD-8 map",
    {"icd8_code": "text", "icd10_code": "text", "start_date": "time", "end_date": "time"},
    raw_tabs=True,
)
NOT_A_DIAGNOSIS = "-"


def load_site_map(reader: Reader) -> None:
    """The table `site_map`: key, category. It needs `reverse_map` and `source_concepts`."""
    engine = reader.engine
    by_concept = [
        "SELECT source_code AS code, target_concept_id AS concept_id FROM source_concepts"
    ]
    by_hand = ["SELECT '' AS code, '' AS icd10 WHERE FALSE"]
    for file in reader.site.codes.map:
        rows = reader.read_file(CODE_MAP, file)
        if rows and not rows.present & {"icd10", "target"}:
            raise ExtractError(f"{file} has neither a column icd10 nor one of target concepts.")
        if "icd10" in rows.present:
            _check(reader, file, rows.sql)
            # An apostrophe keeps a spreadsheet from running a code as a formula.
            by_hand.append(f"SELECT regexp_replace(code, '^''', '') AS code, icd10 FROM {rows}")
        elif rows:
            if not engine.count("reverse_map"):
                raise ExtractError(
                    f"{file} maps to OMOP concepts, and only a vocabulary with ICD-10 says what those"
                    " are. Point `vocabulary` in the site file to an Athena download."
                )
            by_concept.append(
                f"""SELECT code, target FROM {rows} WHERE {IS_VALID}
                    AND coalesce(upper(mappingstatus), 'APPROVED') = 'APPROVED'
                    AND coalesce(upper(mappingtype), 'MAPS_TO') IN ('MAPS_TO', 'EVENT')"""
            )
    category = f"IF(icd10 = '{NOT_A_DIAGNOSIS}', icd10, {icd.category(icd.tidy('icd10'))})"
    engine.table(
        "site_map",
        f"""SELECT key, coalesce(max(by_hand), IF(min(by_concept) = max(by_concept),
            min(by_concept), NULL)) AS category,
                min(by_hand) <> max(by_hand) AS contradicts
            FROM (SELECT code AS key, {category} AS by_hand, NULL AS by_concept FROM ({union(by_hand)})
                UNION ALL SELECT code, NULL, category FROM ({union(by_concept)})
                    JOIN (SELECT concept_id, category FROM reverse_map) USING (concept_id))
            GROUP BY key""",
    )
    if reader.site.codes.map and (count := engine.count("site_map WHERE contradicts")):
        raise ExtractError(f"The files under `map` give {count:,} codes more than one category.")


def icd8_periods(reader: Reader, file: Path) -> str:
    """A query for icd8 (an event code), first_day, last_day and by_icd8."""
    reader.engine.table(
        "icd8_map",
        f"""SELECT DISTINCT 'ICD8/' || lpad(icd8_code, 5, '0') AS icd8,
            {icd.category(icd.tidy("icd10_code"))} AS by_icd8,
                coalesce(CAST(start_date AS DATE), DATE '1800-01-01') AS first_day,
                    CAST(end_date AS DATE) AS last_day
            FROM {reader.read_file(ICD8_MAP, file)}""",
    )
    overlaps = """icd8_map a JOIN icd8_map b ON a.icd8 = b.icd8 AND a.first_day <= b.first_day
        AND b.first_day <= a.last_day"""
    if reader.engine.count(overlaps) != reader.engine.count("icd8_map"):
        raise ExtractError(f"{file} has periods that overlap, or end dates that cannot be read.")
    return "SELECT * FROM icd8_map"


def _check(reader: Reader, file: Path, rows: str) -> None:
    code = icd.tidy("icd10")
    is_code = f"""regexp_matches({code}, '{icd.ICD10_SHAPE}')
        AND left({code}, 3) IN (SELECT category FROM known_categories)"""
    wrong = f"({rows}) WHERE icd10 <> '{NOT_A_DIAGNOSIS}' AND NOT ({is_code})"
    if count := reader.engine.count(wrong):
        example = reader.engine.value(f"SELECT left(min(icd10), 8) FROM {wrong}")
        raise ExtractError(
            f"{file}: in {count:,} rows the column icd10 is not an ICD-10 code, as in {example!r}."
        )
