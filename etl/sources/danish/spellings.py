"""Each column under one name, and the others that registers give it."""

from collections.abc import Mapping
from typing import Any

from etl.extract import Kind, Table

PERSON_KEYS = ("cpr", "v_cpr", "v_pnr", "k_cpr", "k_cprnr", "personnummer")
ALIASES = {
    "pnr": (*PERSON_KEYS, *(f"{key}_encrypted" for key in ("pnr", *PERSON_KEYS))),
    "recnum": ("k_recnum", "v_recnum", "dw_ek_kontakt"),
    "d_inddto": ("dato_start", "kont_starttidspunkt"),
    "d_uddto": ("dato_slut", "kont_sluttidspunkt"),
    "c_diag": ("diagnosekode", "diag_kode"),
    "c_diagtype": ("diagnosetype", "diag_kode_type", "diag_type"),
    "koen": ("c_kon",),
    "foed_dag": ("foed_dato", "d_foddato"),
    "doddato": ("d_dodsdto", "d_dodsdato", "doedsdato"),
    "c_dodtilgrundl_acme": ("doedsaarsag_tilgrundliggende",),
}


def register(
    names: str,
    required: Mapping[str, Kind],
    optional: Mapping[str, Kind] | None = None,
    **more: Any,
) -> Table:
    name, *others = names.split()
    return Table(name, required, optional or {}, ALIASES, tuple(others), yearly=True, **more)
