"""The shared SQL in Spark's dialect: SQLGlot's translation, and the functions that it leaves to us."""

import re
from functools import cache

import sqlglot
from sqlglot import exp

from etl.engines.base import ISO_TIME

# Each is in Spark's dialect, with :x and :y for its arguments.
FUNCTIONS = {
    "read_id": r"""CASE WHEN tidy(:x) RLIKE '^-?\\d([.,]\\d+)?[eE]\\+\\d+$' THEN NULL
        ELSE nullif(nullif(regexp_replace(tidy(:x), '^(-?\\d+)\\.0+$', '$1'), ''), 'NA') END""",
    "read_text": "nullif(tidy(:x), '')",
    "read_integer": r"""IF(tidy(:x) RLIKE '^(-?\\d+\\.0*|[^.]*)$',
        try_cast(try_cast(:x AS DECIMAL(38, 0)) AS BIGINT), NULL)""",
    # Java reads 5d, 5f and 0x1p3 as numbers.
    "read_number": r"IF(:x RLIKE '[xX]|[\\d.][dDfF]\\s*$', NULL, try_cast(:x AS DOUBLE))",
    "read_iso_time": f"""IF(is_iso(:x),
        try_cast(regexp_replace(tidy(:x), '{ISO_TIME}', '$1-$2-$3 $4') AS TIMESTAMP_NTZ), NULL)""",
    "is_iso": f"tidy(:x) RLIKE '{ISO_TIME}'",
    # Java reads 0020 as a day.
    "read_time": r"""IF(:x IS NULL OR is_iso(:x) OR :x RLIKE '(^|[-/. ])0\\d\\d+[-/.]', NULL,
        aggregate(:y, CAST(NULL AS TIMESTAMP_NTZ),
        (found, form) -> coalesce(found, try_to_timestamp(regexp_replace(tidy(:x), ' +', ' '), form)),
        found -> IF(year(found) >= 1000, found, NULL)))""",
    "add_months_to": ":x + make_ym_interval(0, :y)",
    "stable_hash": "CAST(conv(substr(md5(:x), 1, 15), 16, 10) AS BIGINT)",
    # DuckDB trims every Unicode space, and Spark only the plain one.
    "tidy": "btrim(:x, ' \xa0\u1680\u202f\u205f\u3000{}')".format(
        "".join(map(chr, range(0x2000, 0x200B)))
    ),
}
JAVA_FORMATS = {
    "%Y%m%d": "yyyyMMdd", "%Y": "yyyy", "%y": "yy", "%m": "M", "%d": "d", "%b": "MMM", "%B": "MMMM",
    "%H": "H", "%I": "h", "%M": "m", "%S": "s", "%f": "SSSSSSSSS", "%p": "a",
}  # fmt: skip


def translate(query: str) -> str:
    return _expand(sqlglot.parse_one(query, "duckdb")).sql("spark", copy=False)


def _expand(tree: exp.Expr) -> exp.Expr:
    for node in reversed(list(tree.find_all(exp.Anonymous, exp.Trim))):  # arguments first
        name, arguments = node.name.lower(), node.expressions
        if isinstance(node, exp.Trim) and not (node.expression or node.args.get("position")):
            name, arguments = "tidy", [node.this]
        elif isinstance(node, exp.Trim) or name not in FUNCTIONS:
            continue
        if name == "read_time":
            for form in list(arguments[1].expressions):
                form.set("this", re.sub("|".join(JAVA_FORMATS), _java_format, form.name))
        given = dict(zip("xy", arguments, strict=False))
        node.replace(exp.paren(exp.replace_placeholders(_body(name), **given)))
    return tree


def _java_format(code: re.Match[str]) -> str:
    return JAVA_FORMATS[code[0]]


@cache
def _body(name: str) -> exp.Expr:
    return _expand(exp.paren(sqlglot.parse_one(FUNCTIONS[name], "spark")))
