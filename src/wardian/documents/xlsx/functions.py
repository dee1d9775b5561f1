"""The functions whose results are trusted, with a letter for each argument. Any other gets no stored value.

The letters after | repeat, and an argument past the last letter is not trusted either. arguments.py reads each kind.

Single values, for each of which an array gives one result:
  n a number   i cut to a whole one   h already whole   d of 15 digits   p positive   b a logical   e a date as text
  t text   u in upper case   l in lower case   w with capitals   f a format   c a criterion   k compared   v anything
Whole ranges:
  r anything   m tested by a criterion   a only numbers   z zero for all but numbers   j text   o sorted   q compared
"""

from itertools import chain, cycle, islice


def _table(groups: dict[str, str]) -> dict[str, str]:
    return {name: letters for letters, names in groups.items() for name in names.split()}


WHOLE = frozenset("rmazjoq")
_ONE_RESULT = _table(
    {
        "": "FALSE NA NOW PI RAND TODAY TRUE",
        "n": "ABS ACOS ACOSH ASIN ASINH ATAN ATANH COS COSH DAY DEGREES EVEN EXP HOUR ISOWEEKNUM LN LOG10 MINUTE MONTH "
        "NORM.S.INV NORMSDIST NORMSINV ODD RADIANS SECOND SIGN SIN SINH SQRT TAN TANH VALUE YEAR",
        "nn": "ATAN2 LOG MOD MROUND POWER QUOTIENT",
        "nnn": "NORM.INV NORMINV PDURATION RRI SLN STANDARDIZE",
        "nnnnn": "IPMT PPMT",  # The engine is wrong about payments at the start of a period.
        "nnnnnn": "FV NPER PMT PV RATE",
        "nnniii": "CUMIPMT CUMPRINC",
        "pphh": "DB DDB SYD",
        "i": "CHAR DEC2BIN DEC2HEX FACT ISEVEN ISODD ROMAN UNICHAR",
        "ii": "BITAND BITOR COMBIN DAYS EDATE EOMONTH PERMUT RANDBETWEEN WEEKDAY WEEKNUM",
        "iii": "ADDRESS DATE TIME YEARFRAC",
        "|i": "GCD LCM",
        "ni": "DOLLAR EFFECT NOMINAL ROUND ROUNDDOWN ROUNDUP T.DIST.2T T.INV T.INV.2T TRUNC",
        "nib": "CHISQ.DIST FIXED T.DIST",
        "nni": "CONFIDENCE.NORM CONFIDENCE.T",
        "nb": "NORM.S.DIST",
        "nnb": "EXPON.DIST POISSON.DIST",
        "nnnb": "NORM.DIST NORMDIST",
        "iipb": "BINOM.DIST",
        "np": "CEILING CEILING.MATH FLOOR FLOOR.MATH",
        "d": "INT",
        "ntt": "CONVERT",
        "e": "DATEVALUE TIMEVALUE",
        "iib": "DAYS360",
        "iit": "DATEDIF",
        "iia": "NETWORKDAYS WORKDAY",
        "iiva": "NETWORKDAYS.INTL WORKDAY.INTL",
        "t": "ARABIC BIN2DEC CLEAN CODE HEX2DEC LEN TRIM UNICODE",
        "|t": "CONCATENATE EXACT NUMBERVALUE",
        "ti": "LEFT REPT RIGHT",
        "tiit": "MID REPLACE",
        "tti": "FIND TEXTAFTER TEXTBEFORE",
        "ttti": "SUBSTITUTE",
        "lli": "SEARCH",
        "u": "UPPER",
        "l": "LOWER",
        "w": "PROPER",
        "vf": "TEXT",
        "|j": "CONCAT",
        "tb|j": "TEXTJOIN",
        "b": "NOT",
        "|v": "ERROR.TYPE HYPERLINK IFNA IFS ISBLANK ISERR ISERROR ISLOGICAL ISNA ISNONTEXT ISNUMBER ISTEXT N T",
        "i|v": "CHOOSE",
        "k|v": "SWITCH",
        "|r": "AND AVEDEV AVERAGE AVERAGEA COLUMNS CORREL COUNT COUNTA COUNTBLANK COVAR COVARIANCE.P COVARIANCE.S "
        "DEVSQ GEOMEAN HARMEAN INTERCEPT KURT MAX MAXA MEDIAN MIN MINA MODE MODE.SNGL OR PEARSON PRODUCT ROWS RSQ SKEW "
        "SLOPE STDEV STDEV.P STDEV.S STDEVP STEYX SUM SUMSQ VAR VAR.P VAR.S VARP XOR",
        "|z": "SUMPRODUCT",
        "i|r": "SUBTOTAL",
        "iiri": "AGGREGATE",
        "ri": "LARGE QUARTILE QUARTILE.EXC QUARTILE.INC SMALL",
        "rn": "IRR PERCENTILE PERCENTILE.EXC PERCENTILE.INC PERCENTRANK PERCENTRANK.INC TRIMMEAN",
        "n|r": "FORECAST FORECAST.LINEAR NPV",
        "nrh": "RANK RANK.AVG RANK.EQ",
        "rrii": "T.TEST",
        "ann": "MIRR",
        "naa": "XNPV",
        "aan": "XIRR",
        "mcr": "AVERAGEIF COUNTIF SUMIF",
        "|mc": "COUNTIFS",
        "r|mc": "AVERAGEIFS MAXIFS MINIFS SUMIFS",
        "rii": "INDEX",
        "vrib": "HLOOKUP VLOOKUP",
        "vri": "MATCH",
        "vrr": "LOOKUP",
        "vrii": "XMATCH",
        "vrrrii": "XLOOKUP",
    }
)
OF_ARRAYS = _table({"|r": "COLUMN IF IFERROR LET ROW"})
"""These give an array if they are given one."""
MAKE_ARRAYS = _table(
    {
        "|r": "ANCHORARRAY CHOOSECOLS CHOOSEROWS DROP FILTER FREQUENCY HSTACK INDIRECT OFFSET SEQUENCE SORT TAKE "
        "TEXTSPLIT TOCOL TOROW TRANSPOSE VSTACK",
        "ror": "SORTBY",
        "qrr": "UNIQUE",
        "aaa": "GROWTH TREND",
        "aa": "LINEST",
    }
)
SIGNATURES = _ONE_RESULT | OF_ARRAYS | MAKE_ARRAYS


def kinds(name: str, count: int) -> str:
    """The letters of a function's first arguments: fewer than `count` if the rest are not trusted."""
    first, _, repeated = SIGNATURES.get(name, "").partition("|")
    return "".join(islice(chain(first, cycle(repeated)), count))


def takes_range(name: str, position: int) -> bool:
    """Whether a range there is read as a whole, for one result."""
    return name in _ONE_RESULT and kinds(name, position + 1)[position:] in WHOLE
