"""The OHDSI vocabulary: OMOP's own, or one that any site points `vocabulary` to."""

from etl.extract import Reader, Table
from etl.icd import ICD10_VOCABULARIES
from etl.settings import Site
from etl.sql import one_of

CONCEPT = Table(
    "concept",
    {"concept_id": "integer", "vocabulary_id": "text", "concept_code": "text"},
    {"concept_name": "text"},
    lookup=True, raw_tabs=True, vocabulary=True,
)  # fmt: skip
RELATIONSHIP = Table(
    "concept_relationship",
    {"concept_id_1": "integer", "concept_id_2": "integer", "relationship_id": "text"},
    {"invalid_reason": "text"},
    lookup=True, raw_tabs=True, vocabulary=True,
)  # fmt: skip
SOURCE_TO_CONCEPT = Table(
    "source_to_concept_map",
    {"source_code": "text", "target_concept_id": "integer"},
    {"invalid_reason": "text"},
    lookup=True, raw_tabs=True, vocabulary=True,
)  # fmt: skip
IS_VALID = "coalesce(invalid_reason, '') NOT IN ('D', 'U')"


def tables(site: Site) -> list[Table]:
    return (
        [CONCEPT, RELATIONSHIP, SOURCE_TO_CONCEPT]
        if site.source == "omop" or site.vocabulary
        else []
    )


def load_concepts(reader: Reader) -> dict[str, str]:
    """Makes `concepts`, with a row for each id, and returns the queries that the mapping will need.

    `concept_links` pairs a concept with each ICD-10 code that maps to it, or that it is.
    `source_concepts` is the extract's own map from source values to concepts.
    """
    concept, relationship, source_to_concept = (
        reader.read(table) if tables(reader.site) else reader.nothing(table)
        for table in (CONCEPT, RELATIONSHIP, SOURCE_TO_CONCEPT)
    )
    engine, columns = reader.engine, ", ".join(CONCEPT.columns)
    engine.table("listed_concepts", f"SELECT {columns} FROM {concept} WHERE concept_id <> 0")
    coded = "SELECT *, vocabulary_id || '/' || concept_code AS code FROM listed_concepts"
    if engine.value("SELECT count(*) > count(DISTINCT concept_id) FROM listed_concepts"):
        place = "row_number() OVER (PARTITION BY concept_id ORDER BY vocabulary_id, concept_code)"
        engine.table("concepts", f"{coded} QUALIFY {place} = 1")
    else:
        engine.view("concepts", coded)
    icd10 = f"""SELECT concept_id AS icd_id, concept_code AS icd_code FROM concepts
        WHERE {one_of("vocabulary_id", ICD10_VOCABULARIES)}"""
    links = f"""
        SELECT concept_id_2 AS concept_id, icd_code FROM {relationship} JOIN ({icd10})
            ON icd_id = concept_id_1
        WHERE relationship_id = 'Maps to' AND {IS_VALID}
        UNION SELECT icd_id, icd_code FROM ({icd10})"""
    return {
        "concept_links": f"""SELECT concept_id, code, icd_code FROM concepts RIGHT JOIN ({links})
            USING (concept_id)""",
        "source_concepts": f"SELECT source_code, target_concept_id FROM {source_to_concept} WHERE {IS_VALID}",
    }
