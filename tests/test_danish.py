"""The Danish registers."""

import pytest

from etl.errors import ExtractError
from pipelines.errors import GateFailed, InputError
from tests.drawn import lines, write_csv

BEF = "pnr | koen | foed_dag \n 001 | 2 | 19500101 \n 002 | 1 | 19500101"
ONE_CONTACT = {
    "lpr_adm": "pnr | recnum | d_inddto \n 001 | 1 | 19950101",
    "lpr_diag": "recnum | c_diag \n 1 | DA00",
}


@pytest.fixture
def danish(site):
    return site.set(source="danish").tables(bef=BEF)


def test_which_rows_and_codes_count(danish):
    danish.tables(
        lpr_adm="PNR | RECNUM | D_INDDTO | D_UDDTO \n 001 | 1 | 01JAN1995 | 09JAN1995",
        lpr_diag="""
            recnum | c_diag | c_diagtype | c_diagmod
            1      | DI219  | A          |
            1      | DD509  | B          | 0
            1      | D51    | G          |
            1      | DJ45   |            |
            1      | DK80   | H          |
            1      | DK81   | +          |
            1      | DK82   | A          | 1
            1      | DK83   | A          | 2
            1      | E8441  | B          |
        """,
    )
    assert danish.tokens() == [f"001 1995-01-09 {c}" for c in ("D50", "D51", "I21", "J45")]
    assert (
        "001 1995-01-01 K80" in danish.set(codes={"dating": "start", "exclude_types": []}).tokens()
    )


def test_every_register_in_both_spellings(danish):
    def pair(contacts, diagnoses, code, header="v_cpr_encrypted | k_recnum | d_inddto", more=""):
        return {
            contacts: f"{header} \n 002 | 7 | 2020-01-01 {more}",
            diagnoses: f"v_recnum | c_diag \n 7 | D{code}",
        }

    danish.tables(
        **ONE_CONTACT,
        **pair("t_adm", "t_diag", "A01"),
        **pair("t_psyk_adm", "t_psyk_diag", "F32"),
        **pair("priv_adm", "priv_diag", "M17"),
        **pair("uaf_adm2019", "uaf_diag2019", "E11"),
        kontakter="cpr | dw_ek_kontakt | dato_start \n 001 | 7 | 2020-01-01",
        diagnoser="dw_ek_kontakt | diagnosekode | senere_afkraeftet \n 7 | DI10 | \n 7 | DI11 | Ja",
        lpr_a_kontakt="""
            pnr | dw_ek_kontakt | kont_starttidspunkt | lprindberetningssystem
            001 | 8             | 01FEB2021:08:30:00  | LPR3
            001 | 9             | 01FEB2018:08:30:00  | LPR2
        """,
        lpr_a_diagnose="dw_ek_kontakt | diag_kode | diag_kode_type \n 8 | DN18 | A \n 9 | DN19 | A",
        t_tumor="k_cprnr | d_diagnosedato | c_icd10 \n 001 | 2005-05-05 | C509 \n 001 | 1970-01-01 |",
    )
    assert danish.tokens() == lines("""
        001 1995-01-01 A00
        001 2005-05-05 C50
        001 2020-01-01 I10
        001 2021-02-01 N18
        002 2020-01-01 A01
        002 2020-01-01 E11
        002 2020-01-01 F32
        002 2020-01-01 M17
    """)


@pytest.mark.parametrize(
    "place", ["{table}{year}", "{table}/year={year}/part-0", "delivery{year}/{table}"]
)
def test_a_reused_recnum_is_joined_within_its_year_or_delivery(danish, place):
    for year, person, code in [(2001, "001", "DA00"), (2002, "002", "DB00")]:
        danish.tables(**{
            place.format(table="lpr_adm", year=year): f"pnr | recnum | d_inddto \n {person} | 1 | {year}0101",
            place.format(table="lpr_diag", year=year): f"recnum | c_diag \n 1 | {code}",
        })  # fmt: skip
    assert danish.tokens() == ["001 2001-01-01 A00", "002 2002-01-01 B00"]


def test_a_reused_recnum_in_one_file_is_never_guessed_at(danish):
    danish.set(gates={}).tables(
        **ONE_CONTACT | {"lpr_adm": ONE_CONTACT["lpr_adm"] + "\n 002 | 1 | 19990101"}
    )
    with pytest.raises(GateFailed, match="keys reused"):
        danish.build()


def test_contacts_without_their_diagnoses_are_named(danish):
    with pytest.raises(ExtractError, match="needs the table lpr_diag"):
        danish.tables(lpr_adm=ONE_CONTACT["lpr_adm"]).build()


def test_icd8_goes_by_code_and_date(danish):
    write_csv(
        danish.folder / "icd8.csv",
        """
        ICD8_CODE | ICD10_CODE | START_DATE | END_DATE
        25000     | E149       |            | 19861231
        25000     | E119       | 19870101   | 19931231
        07000     | B150       | 19870101   | 19931231
        """,
    )
    danish.set(codes={"icd8_map": "icd8.csv"}).tables(
        lpr_adm="pnr | recnum | d_inddto \n 001 | 1 | 19861231 \n 002 | 2 | 19870101",
        lpr_diag="recnum | c_diag \n 1 | 25000 \n 2 | 25000 \n 1 | 07000 \n 2 | 07000",
    )
    assert danish.tokens() == ["001 1986-12-31 E14", "002 1987-01-01 B15", "002 1987-01-01 E11"]
    assert (
        danish.counts("tokens", "diagnoses", "route")["ICD-8 code with no target on its date"] == 1
    )


def spells(site):
    return sorted(
        f"{row['person']} {row['first_day']} {row['last_day']}" for row in site.table("follow_up")
    )


def test_people_leave_return_and_die_of_causes(site):
    site.set(source="danish").tables(
        **ONE_CONTACT,
        t_person="""
            v_pnr | c_kon | d_foddato  | c_status | d_status_hen_start
            001   | K     | 1950-01-01 | 90       | 2015-05-06
            002   | M     | 1950-01-01 | 80       | 2010-10-10
            003   | M     | 1950-01-01 | 01       | 2001-01-01
        """,
        vnds="""
            pnr | indud_kode | haend_dato
            001 | U          | 2000-01-01
            001 | I          | 2003-01-01
            003 | I          | 2007-07-07
        """,
        dod="pnr | doddato \n 001 | 2015-05-05",
        dodsaasg="pnr | d_dodsdato | c_dodtilgrundl_acme | c_dod_1a \n 001 | 2015-05-07 | E149 | I219",
    )
    assert spells(site) == lines("""
        001 1995-01-01 2000-01-01
        001 2003-01-01 2015-05-05
        002 1995-01-01 2010-10-10
        003 2007-07-07 2999-12-31
    """)
    assert site.tokens() == [
        "001 1995-01-01 A00",
        *(f"001 2015-05-05 {t}" for t in ("E14", "I21", "death")),
    ]


def test_snapshots_list_each_person_once_and_show_who_left(site):
    site.set(source="danish").tables(
        **ONE_CONTACT,
        bef201412=BEF,
        bef201512=BEF.rsplit("\n", 1)[0],
        bef201612=BEF.rsplit("\n", 1)[0],
    )
    assert spells(site) == ["001 1995-01-01 2999-12-31", "002 1995-01-01 2016-01-01"]


def test_a_year_of_contacts_without_its_diagnoses_is_refused(danish):
    contacts, diagnoses = ONE_CONTACT.values()
    danish.tables(lpr_adm1995=contacts, lpr_adm1996=contacts, lpr_diag1995=diagnoses)
    with pytest.raises(ExtractError, match="lpr_diag lacks what lpr_adm has: 1996"):
        danish.build()


def test_a_move_that_is_neither_in_nor_out_is_refused(danish):
    danish.tables(**ONE_CONTACT, vnds="pnr | indud_kode | haend_dato \n 001 | 1 | 19960101")
    with pytest.raises(InputError, match=r"vnds\.indud_kode"):
        danish.build()
