"""From a diagnosis as it was recorded to its ICD-10 category. The first route that hits wins."""

import pyarrow as pa

from etl import icd
from etl.extract import Reader
from etl.icd import ICD9_SHAPE, ICD10_SHAPE
from etl.site_maps import NOT_A_DIAGNOSIS, icd8_periods, load_site_map
from etl.sources import SOURCES
from etl.sql import first_reason, literal, one_of, union

DOTTED = "^([A-Z][0-9]{2}|E?[0-9]{3})[.][0-9]{1,4}$"

UNMAPPED = "no route to ICD-10"
SEVERAL = "ICD-9-CM code spans several categories"
UNDECIDED = "could be ICD-9-CM or ICD-10"
OUT_OF_DATE = "ICD-8 code with no target on its date"
BY_SITE = "the site's own map"
NATIONAL = "^U[0-9]{2}"  # each edition has its own of these


def map_diagnoses(reader: Reader) -> tuple[str, list[str]]:
    """Makes `mapped`: each way that a diagnosis is written, with its category and route.

    `route` says how the category was reached or, where there is none, why. It is NULL for the rows
    that the site leaves out. `vocabulary` and `label` say how the diagnosis was written.
    Returns a query for the events (subject_id, day), and the columns that join them to `mapped`.
    """
    engine, codes, source = reader.engine, reader.site.codes, SOURCES[reader.site.source]
    _load_lookups(reader)
    types = source.exclude_types if codes.exclude_types is None else codes.exclude_types
    statuses = source.exclude_statuses if codes.exclude_statuses is None else codes.exclude_statuses
    is_icd = is_icd_vocabulary("split_part(code, '/', 1)")
    left_out = f"""{one_of("record_type", map(str, types))}
        OR {one_of("status", map(str, statuses))}"""
    # The standard concept picks the table, so ICD codes lie among observations and procedures too.
    listed = "kind = 'diagnosis'"
    if codes.source_values:  # only a dot tells them there from HCPCS and local codes
        listed += f" OR kind = 'observation' AND regexp_matches(source_value, '{DOTTED}')"
    in_map = f"code IN (SELECT key FROM site_map WHERE category <> '{NOT_A_DIAGNOSIS}')"
    engine.table(
        "recorded",
        f"""SELECT descriptor, rows, code, coalesce(IF({listed}, source_value, NULL), '') AS source_value,
                coalesce(IF(kind = 'diagnosis', concept_id, NULL), 0) AS concept_id,
                coalesce({left_out}, FALSE) AS left_out
            FROM described WHERE {listed} OR {is_icd} OR {in_map}""",
    )
    engine.table(
        "spelled",
        f"""SELECT descriptor, code, vocabulary, label, either, several, system, as_icd9, as_icd10,
                left_out OR coalesce(category = '{NOT_A_DIAGNOSIS}', FALSE) AS left_out, category, route
            FROM recorded JOIN ({_spellings(codes.source_values)}) USING (code, source_value, concept_id)""",
    )
    # An event's day or visit can decide too. Each answer that it may give has a row in `mapped`.
    events = "SELECT subject_id, CAST(time AS DATE) AS day, visit_id, descriptor FROM events"
    cases, keys, categories, routes = "spelled", ["descriptor"], [], {}
    if codes.icd8_map:
        periods = f"""(SELECT descriptor AS dated, first_day, last_day, coalesce(by_icd8, '') AS by_icd8
            FROM ({icd8_periods(reader, codes.icd8_map)}) JOIN spelled ON code = icd8)"""
        events = f"""SELECT subject_id, day, visit_id, descriptor, coalesce(by_icd8, '') AS by_icd8
            FROM ({events}) LEFT JOIN {periods}
                ON dated = descriptor AND day BETWEEN first_day AND last_day"""
        cases += f""" JOIN (SELECT descriptor, '' AS by_icd8 FROM spelled
            UNION SELECT dated, by_icd8 FROM {periods}) USING (descriptor)"""
        keys.append("by_icd8")
        categories.append("nullif(by_icd8, '')")
        routes["ICD-8, by code and date"] = "by_icd8 <> ''"
        routes[OUT_OF_DATE] = "vocabulary = 'ICD8' AND category IS NULL"
    if codes.source_values == "mixed":
        events = _with_system_of_visit(events)
        cases += " CROSS JOIN (VALUES (0), (9), (10)) AS systems(of_visit)"
        keys.append("of_visit")
        by_visit = "IF(either, CASE of_visit WHEN 9 THEN as_icd9 WHEN 10 THEN as_icd10 END, NULL)"
        categories.append(by_visit)
        routes["source value, system told by its visit"] = f"{by_visit} IS NOT NULL"
        routes[SEVERAL] = f"route = '{UNDECIDED}' AND of_visit = 9 AND several"
        routes[UNMAPPED] = f"route = '{UNDECIDED}' AND of_visit <> 0"
    engine.view(
        "mapped",
        f"""SELECT {", ".join(keys)}, code, vocabulary, label,
                coalesce({", ".join([*categories, "category"])}) AS category,
                IF(left_out, NULL, coalesce({first_reason(routes)}, route)) AS route
            FROM {cases}""",
    )
    return events, keys


def _with_system_of_visit(events: str) -> str:
    """Only codes recorded by the same day may decide: a later one could lie past a cut-off."""
    nine, ten = "coalesce(first_icd9 <= day, FALSE)", "coalesce(first_icd10 <= day, FALSE)"
    return f"""SELECT *, CASE WHEN {nine} = {ten} THEN 0 WHEN {nine} THEN 9 ELSE 10 END AS of_visit
        FROM ({events}) LEFT JOIN (
            SELECT subject_id, visit_id, min(day) FILTER (WHERE system = 9) AS first_icd9,
                min(day) FILTER (WHERE system = 10) AS first_icd10
            FROM ({events}) JOIN (SELECT descriptor, system FROM spelled WHERE NOT left_out)
                USING (descriptor)
            WHERE visit_id IS NOT NULL GROUP BY subject_id, visit_id) USING (subject_id, visit_id)"""


def is_icd_vocabulary(vocabulary: str) -> str:
    return one_of(vocabulary, [*icd.ICD10_VOCABULARIES, "ICD9CM"])


def _load_lookups(reader: Reader) -> None:
    engine = reader.engine
    engine.load("known_categories", pa.table({"category": list(icd.titles())}))
    engine.load("gem_rows", icd.gem())
    # A code that lacks its last digits stands for all the codes that it begins.
    lengths = (3, 4, 5) if reader.site.codes.short_icd9 else (5,)
    rows = union(
        f"""SELECT left(icd9cm, {n}) AS icd9cm, IF(no_map = 0, left(icd10cm, 3), NULL) AS category
            FROM gem_rows"""
        for n in lengths
    )
    engine.table(
        "gem",
        f"""SELECT icd9cm, count(DISTINCT category) > 1 AS several,
                IF(count(DISTINCT category) = 1, min(category), NULL) AS category
            FROM ({rows}) GROUP BY icd9cm""",
    )
    engine.table(
        "reverse_map",
        f"""SELECT concept_id, min(code) AS code, min(category) AS category
            FROM (SELECT *, {icd.category(icd.tidy("icd_code"))} AS category FROM concept_links)
            WHERE concept_id <> 0 GROUP BY concept_id HAVING count(DISTINCT category) = 1""",
    )
    load_site_map(reader)


def _spellings(declared: str | None) -> str:
    """Each distinct way that a diagnosis is written, mapped once."""
    without_vocabulary = "substr(s.code, strpos(s.code, '/') + 1)"
    could_be_icd10 = f"regexp_matches(written, '{ICD10_SHAPE}')"
    could_be_icd9 = f"regexp_matches(written, '{ICD9_SHAPE}')"
    routes = {
        "ICD-10 code": "by_concept",
        "ICD-9-CM code, through the GEM": "by_gem",
        "source value, as ICD-10": "IF(either, NULL, as_icd10)",
        "source value, as ICD-9-CM through the GEM": "IF(either, NULL, as_icd9)",
        "standard concept, through 'Maps to' in reverse": "by_reverse",
        BY_SITE: "by_site",
    }
    route = first_reason(
        {
            **{name: f"{hit} IS NOT NULL" for name, hit in routes.items()},
            UNDECIDED: "either",
            SEVERAL: "several",
            UNMAPPED: "TRUE",
        }
    )
    return f"""
        WITH distinct_rows AS (
            SELECT *, split_part(code, '/', 1) AS vocabulary,
                {icd.tidy(without_vocabulary)} AS bare,
                {icd.tidy("source_value")} AS written
            FROM (SELECT DISTINCT code, source_value, concept_id FROM recorded) s
        ), shaped AS (
            SELECT *, NOT named AND {declared in ("icd10", "mixed")} AND {could_be_icd10} AS ten,
                NOT named AND {declared in ("icd9cm", "mixed")} AND {could_be_icd9} AS nine
            FROM (SELECT *, {one_of("vocabulary", icd.ICD10_VOCABULARIES)} AS named_icd10,
                    vocabulary IN ('OMOP', 'LOCAL') AS unknown,
                    {is_icd_vocabulary("vocabulary")} AS named
                FROM distinct_rows)
        ), looked_up AS (
            SELECT s.code, source_value, s.concept_id, ten AND nine AS either,
                IF(unknown, NULL, vocabulary) AS vocabulary, IF(named OR written = ''
                    OR written = bare AND NOT unknown, s.code, source_value) AS label,
                IF(named_icd10 AND (known.category IS NOT NULL OR regexp_matches(bare, '{NATIONAL}')),
                    {icd.category("bare")}, NULL) AS by_concept,
                IF(named, gem.category, NULL) AS by_gem,
                IF(ten, known.category, NULL) AS as_icd10, IF(nine, gem.category, NULL) AS as_icd9,
                coalesce(gem.several, FALSE) AS several,
                coalesce(reverse_map.category, by_name.category) AS by_reverse,
                by_code.category AS overruled, coalesce(by_value.category, by_bare.category) AS by_site,
                CASE WHEN ten AND nine THEN NULL
                    WHEN named_icd10 OR known.category IS NOT NULL THEN 10
                    WHEN gem.icd9cm IS NOT NULL THEN 9 END AS system
            FROM shaped s
            LEFT JOIN gem ON gem.icd9cm = replace(
                CASE WHEN vocabulary = 'ICD9CM' AND regexp_matches(bare, '{ICD9_SHAPE}') THEN bare
                    WHEN nine THEN written END, '.', '')
            LEFT JOIN known_categories known
                ON known.category = left(CASE WHEN named_icd10 THEN bare WHEN ten THEN written END, 3)
            LEFT JOIN reverse_map ON reverse_map.concept_id = s.concept_id
            LEFT JOIN (SELECT code, min(category) AS category FROM reverse_map GROUP BY code) by_name
                ON by_name.code = s.code AND NOT named
            LEFT JOIN site_map by_code ON by_code.key = s.code
            LEFT JOIN site_map by_value ON by_value.key = nullif(source_value, '')
            LEFT JOIN site_map by_bare ON by_bare.key = IF(unknown, NULL, {without_vocabulary})
        )
        SELECT *, coalesce(overruled, {", ".join(routes.values())}) AS category,
            IF(overruled IS NULL, {route}, {literal(BY_SITE)}) AS route
        FROM looked_up"""
