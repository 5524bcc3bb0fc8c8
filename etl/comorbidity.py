"""The Charlson and Elixhauser indices, as far as three-character categories can give them.

The conditions follow Quan and others (2005). A category counts where most of its codes do, so
diabetes is never complicated, and liver disease is severe only with failure or varices.
"""

import pyarrow as pa

from etl import icd
from etl.engines import Engine
from etl.splits import history_up_to

TUMOURS = "C00-C26 C30-C34 C37-C41 C43 C45-C58 C60-C76 C97"
LYMPHOMAS = "C81-C85 C88 C96"
LUNGS = "J40-J47 J60-J67"
# Each condition's grades, as categories and their weight. Only its highest grade counts.
INDICES: dict[str, list[dict[str, int]]] = {
    "Charlson index": [
        {"I21 I22": 1}, {"I42 I43 I50": 1}, {"I70 I71 I73": 1}, {"G45 G46 I60-I69": 1},
        {"F00-F03 G30": 1}, {LUNGS: 1}, {"M05 M06 M32-M34": 1}, {"K25-K28": 1},
        {"B18 K70 K73 K74 K76": 1, "I85 K72": 3}, {"E10-E14": 1}, {"G81-G83": 2},
        {"N03 N05 N18 N19 Z49": 2},
        {f"{TUMOURS} {LYMPHOMAS} C90-C95": 2, "C77-C80": 6}, {"B20-B22 B24": 6},
    ],
    # With van Walraven's weights; conditions that weigh 0 are left out.
    "Elixhauser index": [
        {"I42 I43 I50": 7}, {"I47-I49 R00": 5}, {"I05-I08 I34-I39 Q23": -1}, {"I26-I28": 4},
        {"I70 I71 I73": 2}, {"G81-G83": 7}, {"G10-G13 G20-G22 G31 G32 G35-G37 G40 G41 R56": 6},
        {LUNGS: 3}, {"N18 N19 Z49": 5}, {"B18 I85 K70 K72-K74 K76": 11}, {LYMPHOMAS: 9},
        {TUMOURS: 4, "C77-C80": 12}, {"D65-D69": 3}, {"E66": -4}, {"E40-E46 R64": 6},
        {"E86 E87": 5}, {"D50-D53": -2}, {"F11-F16 F18 F19": -7}, {"F32 F33": -3},
    ],
}  # fmt: skip


def comorbidity(engine: Engine, index: str) -> pa.ChunkedArray:
    """Of the `scored` people at their cut-off, in order of subject_id."""
    grades = [
        {"token": token, "condition": number, "weight": weight}
        for number, condition in enumerate(INDICES[index])
        for codes, weight in condition.items()
        for token in icd.titles()
        if icd.is_within(token, codes.split())
    ]
    engine.load("grades", pa.Table.from_pylist(grades))
    return engine.arrow(
        f"""SELECT CAST(coalesce(sum(weight), 0) AS DOUBLE) FROM scored LEFT JOIN (
                SELECT subject_id, max(weight) AS weight FROM ({history_up_to("scored")})
                JOIN grades USING (token) GROUP BY subject_id, condition) USING (subject_id)
            GROUP BY subject_id ORDER BY subject_id"""
    )[0]
