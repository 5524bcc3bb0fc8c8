"""The National Patient Register (LPR2, LPR3 and LPR_A), and the Cancer Register."""

import re
from collections.abc import Callable
from datetime import date
from functools import partial
from statistics import median

from etl.engines import Engine
from etl.extract import Reader, Rows, Table
from etl.extract.parts import Part
from etl.records import Records
from etl.sources.base import NO_PARTNER, coded, one_row_each, records
from etl.sources.danish.spellings import register
from etl.sql import first_reason, literal, union

LPR2 = {
    "lpr_adm": "lpr_diag", "t_adm": "t_diag",
    "t_psyk_adm psyk_adm lpr_psyk_adm": "t_psyk_diag psyk_diag lpr_psyk_diag",
    "priv_adm minipas_t_adm": "priv_diag minipas_t_diag",
    "uaf_adm lpr_uaf_adm": "uaf_diag lpr_uaf_diag",
}  # fmt: skip
LPR3 = {"kontakter lpr_f_kontakter": "diagnoser lpr_f_diagnoser", "lpr_a_kontakt": "lpr_a_diagnose"}
PAIRS = [
    (
        register(contacts, {"pnr": "id", "recnum": "id", "d_inddto": "time"},
                 {"d_uddto": "time", "c_pattype": "text", "lprindberetningssystem": "text"}),
        register(diagnoses, {"recnum": "id", "c_diag": "text"},
                 {"c_diagtype": "text", "c_diagmod": "text", "senere_afkraeftet": "text"}),
        contacts in LPR2,
    )
    for contacts, diagnoses in (LPR2 | LPR3).items()
]  # fmt: skip
TUMOURS = register("t_tumor", {"pnr": "id", "d_diagnosedato": "time", "c_icd10": "text"})
TABLES = [*(table for pair in PAIRS for table in pair[:2]), TUMOURS]
LEAST_SHARE_OF_USUAL_YEAR = 0.25


def read(reader: Reader) -> list[Records]:
    """The records. Also makes the table `contacts`."""
    pairs = [pair for pair in PAIRS if reader.parts(pair[0]) or reader.parts(pair[1])]
    if not pairs:
        reader.problems.append(
            f"{reader.extract.main.label} has no table lpr_adm, kontakter or lpr_a_kontakt."
        )
    loaded = {contacts.name for contacts, _, _ in pairs}
    copied = ["LPR2"] * bool(loaded & {"lpr_adm", "t_adm"}) + ["MINIPAS"] * ("priv_adm" in loaded)
    contact_queries, found = [], []
    for contacts, diagnoses, is_lpr2 in pairs or PAIRS[:1]:
        for table, partner in [(contacts, diagnoses), (diagnoses, contacts)]:
            if pairs and not reader.parts(table):
                reader.problems.append(
                    f"The table {partner.name} needs the table {table.name} beside it."
                )
        # LPR2's recnum is reused, so it is joined only within one delivery and file year.
        batch = _batches(reader, contacts, diagnoses) if is_lpr2 else lambda *_: ""
        rows = reader.read(contacts, partial(batch, contacts))
        contact_queries.append(
            f"""SELECT {literal(contacts.name)} AS pair, batch, recnum, pnr, d_inddto, d_uddto, c_pattype,
                {rows.unreadable("pnr", "recnum", "d_inddto")} AS unreadable,
                coalesce(upper(lprindberetningssystem) IN
                    ({", ".join(map(literal, [*copied, None]))}), FALSE) AS is_copy
            FROM {rows}"""
        )
        found.append(
            _diagnoses(
                reader.read(diagnoses, partial(batch, diagnoses)),
                diagnoses.name,
                contacts.name,
                is_lpr2,
            )
        )
    reader.engine.table("all_contacts", union(contact_queries))
    reader.engine.view(
        "contacts",
        """SELECT pair, batch, recnum, pnr, d_inddto, d_uddto, c_pattype, unreadable,
                is_copy OR pair = 'kontakter' AND in_lpr_a IS NOT NULL AS is_copy
            FROM all_contacts LEFT JOIN (
                SELECT DISTINCT recnum, pnr, TRUE AS in_lpr_a FROM all_contacts
                WHERE pair = 'lpr_a_kontakt' AND NOT is_copy) USING (recnum, pnr)"""
        if {"kontakter", "lpr_a_kontakt"} <= loaded
        else "SELECT * FROM all_contacts",
    )
    tumours = reader.read(TUMOURS)
    return [
        *found,
        records(
            "contacts", "", source_table="pair", source_id="pnr", kind="'visit'", time="d_inddto",
            end_time="d_uddto", code="'VISIT/' || coalesce(c_pattype, 'UNKNOWN')", visit_id="recnum",
            unreadable="unreadable", dropped=first_reason({"also in another register": "is_copy"}),
        ),
        records(
            tumours, TUMOURS.name, source_id="pnr", kind="'diagnosis'", time="d_diagnosedato",
            code=f"'ICD10DK/' || {without_d('upper(c_icd10)')}",
            unreadable=tumours.unreadable("pnr", "d_diagnosedato"),
            dropped=first_reason({"no ICD-10 code": "c_icd10 IS NULL"}),
        ),
    ]  # fmt: skip


def first_full_year(engine: Engine) -> date:
    """Long courses reach back before a delivery's first year; those few do not open it."""
    years = engine.rows(
        """SELECT CAST(min(d_inddto) AS DATE) AS first_day, count(*) AS contacts FROM all_contacts
            WHERE year(d_inddto) BETWEEN 1977 AND 2400 GROUP BY year(d_inddto) ORDER BY first_day"""
    )
    # The median contact's year is the yardstick, so that many sparse years cannot lower it.
    usual = (
        median(
            year["contacts"]
            for year in years
            if year["contacts"] * len(years) * 10 >= sum(y["contacts"] for y in years)
        )
        if years
        else 0
    )
    full = (
        year["first_day"] for year in years if year["contacts"] >= LEAST_SHARE_OF_USUAL_YEAR * usual
    )
    return next(full, date(1977, 1, 1))


def without_d(code: str) -> str:
    """SKS puts a D before an ICD-10 code: DD50 is D50, and D50 stays."""
    return f"IF(regexp_matches({code}, '^D[A-Z]'), substr({code}, 2), {code})"


def _batches(reader: Reader, *pair: Table) -> Callable[[Table, Part], str]:
    """The finest grouping of parts on which the two tables agree."""

    def delivery(table: Table, part: Part) -> str:
        names = part.place.parts
        return "/".join(names[: next(i for i, name in enumerate(names) if table.match(name))])

    def year(table: Table, part: Part) -> str:
        own = str(part.place).removeprefix(delivery(table, part))
        return "".join(re.findall(r"(?<!\d)(?:19|20)\d\d", own)[:1])

    for grouping in (lambda *of: f"{delivery(*of)} {year(*of)}", delivery, year):
        first, second = ({grouping(table, part) for part in reader.parts(table)} for table in pair)
        if second and second < first and "".join(first - second).strip():
            lacking = ", ".join(sorted(name.strip() for name in first - second))
            reader.problems.append(
                f"The table {pair[1].name} lacks what {pair[0].name} has: {lacking}."
            )
        if first <= second or second <= first:
            return grouping
    return lambda *_: ""


def _diagnoses(rows: Rows, name: str, pair: str, is_lpr2: bool) -> Records:
    columns = ["pnr", "d_inddto", "d_uddto", "is_copy"]
    contacts = one_row_each(f"contacts WHERE pair = {literal(pair)}", ["batch", "recnum"], columns)
    # In LPR2, five digits, or E or Y and four, are ICD-8: E8441 is an accident and not E84.
    is_icd8 = "regexp_matches(written, '^[0-9EY][0-9]{4}$')" if is_lpr2 else "FALSE"
    vocabulary = first_reason(
        {"ICD8": is_icd8, "ICD10DK": "regexp_matches(written, '^D?[A-Z][0-9]{2}')"}
    )
    return records(
        f"""(SELECT *, {vocabulary} AS vocabulary FROM (SELECT *, upper(c_diag) AS written FROM {rows}))
            LEFT JOIN ({contacts}) USING (batch, recnum)""",
        name, source_id="IF(is_single, pnr, NULL)", time="d_inddto", known_at="d_uddto", visit_id="recnum",
        kind="IF(vocabulary = 'ICD8' AND written >= 'A', 'observation', 'diagnosis')",
        **coded("vocabulary", f"IF(vocabulary = 'ICD10DK', {without_d('written')}, written)"),
        record_type="upper(c_diagtype)",
        status=first_reason({
            "suspected": "c_diagmod = '1'", "ruled out": "c_diagmod = '2'",
            "retracted": "upper(senere_afkraeftet) IN ('JA', 'J', '1', 'TRUE')",
        }),
        unreadable=rows.unreadable("recnum"),
        dropped=first_reason({
            NO_PARTNER: "is_single IS NOT TRUE", "its contact has no date": "d_inddto IS NULL",
            "also in another register": "is_copy",
        }),
    )  # fmt: skip
