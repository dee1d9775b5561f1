"""A formula's stored value is Excel's, or there is none."""

import re

import openpyxl
import pytest
from openpyxl.utils.datetime import to_excel

from wardian.documents.xlsx.functions import SIGNATURES

DATA = [
    [1, 1, "fern", 46053, -100, 0.3, "zed", "2", 2],
    [2, 3, "Palm", 46086, 20, 0.1 + 0.2, "Émile", "1,000", 3],
    [2, 4, None, 46100, 30, "2026-01-31", "eve", "SKU-1", True],
    [4, 6, "fern", 46200, 40, "007", "émile", "1 1/2", None],
    [7.5, 8, "a*b", 46300, 50, 7, "Adam", "(5)", None],
    [3, 11, "7", 46569, 10, None, None, None, {"formula": "1/0"}],
]
RANGES = {"X": "A1:A6", "Y": "B1:B6", "T": "C1:C6", "D": "D1:D6", "F": "E1:E6"}
CALLS = """
ABS(-2.5) ACOS(0.5) ACOSH(2) ASIN(0.5) ASINH(2) ATAN(2) ATAN2(1,2) ATANH(0.5) COS(2) COSH(2) SIN(2) SINH(2) TAN(2)
TANH(2) DEGREES(2) RADIANS(2) PI() CEILING(7.3,2) CEILING.MATH(7.3,2) FLOOR(7.3,2) FLOOR.MATH(7.3,2) COMBIN(7,2)
PERMUT(7,2) EVEN(2.5) ODD(2.5) EXP(2) FACT(5) INT(7.5) LN(2) LOG(8,2) LOG10(8) MOD(7,2) MROUND(7,2) POWER(7,2)
QUOTIENT(7,2) ROUND(7.345,2) ROUNDUP(7.345,2) ROUNDDOWN(7.345,2) TRUNC(7.345,2) SIGN(2) SQRT(2) GCD(12,18) LCM(12,18)
ROMAN(14) ARABIC("XIV") DEC2BIN(9) DEC2HEX(99) BIN2DEC(101) HEX2DEC("FF") BITAND(7,2) BITOR(5,2) CONVERT(2,"mi","km")
CHAR(65) CODE("a") UNICHAR(955) UNICODE("λ") CLEAN("a") CONCATENATE("a",2) CONCAT(T,"x") TEXTJOIN(",",TRUE,T)
TEXTJOIN(",",FALSE,T) EXACT("a","A") FIND("a","banana",3) SEARCH("A","banana",3) LEFT("banana",2) RIGHT("banana",2)
MID("banana",2,3) LEN("ab") LOWER("Ab") UPPER("Ab") PROPER("o'neil") TRIM("ab") REPLACE("banana",2,3,"x")
REPT("ab",2) SUBSTITUTE("banana","a","x",2) T("a") N(2) VALUE("2.5") NUMBERVALUE("2,5",",",".") FIXED(1234.567,2)
DOLLAR(1234.567,2) TEXT(1234.567,"0.00") DATE(2026,2,3) TIME(13,4,5) DAY(46053) MONTH(46053) YEAR(46053)
HOUR(46053.57) MINUTE(46053.57) SECOND(46053.57) WEEKDAY(46053,2) WEEKNUM(46053,2) ISOWEEKNUM(46053) EDATE(46053,1)
EOMONTH(46053,1) DAYS(46500,46053) DAYS360(46053,46500) YEARFRAC(46053,46500,1) DATEDIF(46053,46500,"m")
DATEVALUE("2026-01-31") TIMEVALUE("13:30") NETWORKDAYS(46053,46500,D) WORKDAY(46053,30,D)
NETWORKDAYS.INTL(46053,46500,7,D) WORKDAY.INTL(46053,30,7,D) IF(1,2,3) IFERROR(2,3) IFNA(2,3) IFS(0,1,1,2)
SWITCH(2,1,"a",2,"b","c") CHOOSE(2,"a","b","c") AND(X,1) OR(X,0) XOR(X,1) NOT(1) TRUE() FALSE() ISBLANK(1) ISERR(1)
ISERROR(1) ISEVEN(2) ISODD(2) ISLOGICAL(1) ISNA(1) ISNONTEXT(1) ISNUMBER(1) ISTEXT(1)
HYPERLINK("http://a.example","b") ADDRESS(2,3) SUM(X,2) AVERAGE(X,2) MIN(X,2) MAX(X,2) MEDIAN(X,2) COUNT(X,2)
COUNTA(X,2) COUNTBLANK(X) PRODUCT(X,2) SUMSQ(X) SUMPRODUCT(X,Y) AVERAGEA(X) MINA(X) MAXA(X) STDEV(X) STDEV.S(X)
STDEV.P(X) STDEVP(X) VAR(X) VAR.S(X) VAR.P(X) VARP(X) MODE(X) MODE.SNGL(X) GEOMEAN(X) HARMEAN(X) AVEDEV(X) DEVSQ(X)
SKEW(X) KURT(X) TRIMMEAN(X,0.4) SUBTOTAL(9,X) AGGREGATE(9,6,X) LARGE(X,2) SMALL(X,2) PERCENTILE(X,0.3)
PERCENTILE.INC(X,0.3) PERCENTILE.EXC(X,0.3) QUARTILE(X,1) QUARTILE.INC(X,1) QUARTILE.EXC(X,1) RANK(2,X,0)
RANK.EQ(2,X,0) RANK.AVG(2,X,0) PERCENTRANK(X,2.5) PERCENTRANK.INC(X,2.5) CORREL(X,Y) PEARSON(X,Y) RSQ(X,Y) SLOPE(X,Y)
INTERCEPT(X,Y) STEYX(X,Y) COVAR(X,Y) COVARIANCE.P(X,Y) COVARIANCE.S(X,Y) FORECAST(2,X,Y) FORECAST.LINEAR(2,X,Y)
TREND(X,Y) GROWTH(X,Y) LINEST(X,Y) FREQUENCY(X,{2,4}) T.TEST(X,Y,2,2) SUMIF(X,2,Y) COUNTIF(X,2) AVERAGEIF(X,2,Y)
SUMIFS(Y,X,2) COUNTIFS(X,2) AVERAGEIFS(Y,X,2) MAXIFS(Y,X,2) MINIFS(Y,X,2) VLOOKUP(2,A1:B6,2,0) VLOOKUP(3,B1:C6,2,1)
HLOOKUP(1,A1:B6,2,0) MATCH(2,X,0) MATCH(3,Y,1) LOOKUP(3,Y,X) INDEX(A1:B6,2,2) INDEX(X,2) ROW(X) COLUMN(A1:B1) ROWS(X)
COLUMNS(X) TRANSPOSE(X) PMT(0.05,10,1000,100,1) PV(0.05,10,100,100,1) FV(0.05,10,100,100,1) NPER(0.05,-200,1000,100,1)
RATE(10,-200,1000,100,1) IPMT(0.05,2,10,1000) PPMT(0.05,2,10,1000) CUMIPMT(0.05,10,1000,2,4,0)
CUMPRINC(0.05,10,1000,2,4,0) NPV(0.05,X) IRR(F) MIRR(F,0.05,0.07) XNPV(0.05,F,D) XIRR(F,D) SLN(1000,100,5)
SYD(1000,100,5,2) DB(1000,100,5,2) DDB(1000,100,5,2) EFFECT(0.05,4) NOMINAL(0.05,4) RRI(5,100,200)
PDURATION(0.05,100,200) NORM.DIST(1,2,3,1) NORM.INV(0.3,2,3) NORM.S.DIST(1,1) NORM.S.INV(0.3) NORMDIST(1,2,3,1)
NORMINV(0.3,2,3) NORMSDIST(1) NORMSINV(0.3) STANDARDIZE(1,2,3) BINOM.DIST(2,7,0.3,1) POISSON.DIST(2,3,1)
EXPON.DIST(2,3,1) T.DIST(2,7,1) T.INV(0.3,7) T.INV.2T(0.3,7) T.DIST.2T(2,7) CHISQ.DIST(2,7,1)
CONFIDENCE.NORM(0.05,2,30) CONFIDENCE.T(0.05,2,30)
""".split()  # noqa: SIM905
AS_IN_EXCEL = {
    "COUNTIF(F1:F6,0.1+0.2)": 2,
    'COUNTIF(F1:F6,">0.3")': 1,
    "SUMIFS(B:B,F:F,0.3)": 4,
    'COUNTIF(F1:F6,"2026-01-31")': 1,
    'COUNTIF(F1:F6,"007")': 2,
    'COUNTIF(B1:B6,">$3")': 4,
    "SUMPRODUCT(SLN(I1:I2,0,1))": 5,
    "SUMPRODUCT(H1:H2,B1:B2)": 0,
    "SLN(H2,0,H1)": 500,
    "H2+H5": 995,
    "IFERROR(H2*2,0)": 2000,
    "IFERROR(VALUE(H3),-1)": -1,
    "DAYS(F3,D1)": 0,
    "FLOOR.MATH(0.3,0.1)*10": pytest.approx(3),
    'UPPER(G4)&LOWER(G2)&LEFT(I3,2)&SEARCH("é",G2)': "ÉMILEémileTR1",
    "AND(G2=G4,G2<G3)": True,
    "MATCH(1E+99,F1:F6)": 5,
    "LOOKUP(2,1/(A1:A6=2),B1:B6)": 4,
    "VLOOKUP(5,B:D,3)": 46100,
    "VLOOKUP(4,A1:B6,2,FALSE)&VLOOKUP(5,B1:C6,1,true)&MATCH(3,A1:A6,FALSE)": "646",
    "COUNTIF(F1:F1,F2)": 1,
    'LOOKUP(65,{0,60,70},{"F","D","C"})&VLOOKUP(65,{0,"F";60,"D"},2)': "DD",
    'FIND(C3,"abc",2)&IFERROR(VALUE(I3),"no")&SUM(VALUE(H1:H2))': "2no1002",
    "SUM(B2:A1)": 7,
    "SUMPRODUCT((A:A>1)*B:B)+SUMPRODUCT($A:$A,'Q1'!B:B)": 164,
    'SUM(FILTER(B:B,C:C="fern"))&MAX(IF(A:A=2,B:B))&XLOOKUP(1,(A:A=2)*(B:B=4),E:E)&MATCH("23",A:A&B:B,0)': "74302",
    'XLOOKUP(5,A1:A6,B1:B6,"none",-1)&XLOOKUP(9,A1:A6,B1:B6,"none",1)&XMATCH(3.5,A1:A6,1)': "6none4",
    "CONCAT(SORT(UNIQUE(G1:G5)))": "AdamÉmileevezed",
    "CONCAT(SORTBY(B1:B3,G1:G3,-1))": "143",
    "LET(n,SUM(FILTER(B1:B6,A1:A6>3)),n*2)": 28,
    "CONCAT(TAKE(B1:B6,-1),DROP(B1:B6,4),CHOOSECOLS(A2:B2,2),CHOOSEROWS(A1:B2,2))": "11811323",
    "CONCAT(VSTACK(A1,B2),HSTACK(A1,B2),TOCOL(A1:B2),TOROW(A1:B2),SEQUENCE(2,1,5,2))": "13131123112357",
    'CONCAT(TEXTSPLIT("a-b","-"))&TEXTBEFORE("c-d","-")&TEXTAFTER("c-d","-")': "abcd",
    'SUM(OFFSET(A1,1,0,2,1),INDIRECT("B2"),ERROR.TYPE(NA()),RANDBETWEEN(3,3),INT(RAND()),INT(NOW())-TODAY())': 17,
}
NOT_KNOWN = {
    "BESSELJ(I1:I2,1)": "BESSELJ is unknown",
    "IPMT(0.05,2,10,1000,0,1)": "IPMT with 6 arguments",
    'IFERROR(TEXT(A1,"_(0_)"),"")': "number format",
    "IFERROR(H4*2,0)": "takes text for a number",
    "VLOOKUP(3.5,A1:B6,2)": "unsorted keys",
    'SUMIFS(B1:B5,C1:C6,"fern")': "differ in size",
    "SUMIF(A1:A6,3,I1:I6)": "hold an error",
    'SUMPRODUCT(--(C:C=""))': "whole column",
    "SUM(MEDIAN(IF(A:A<3,B:B,0)))": "whole column",
    "ROWS(FILTER(B:B,A:A<3))": "whole column",
    "LEN(XLOOKUP(2,A1:A6,B1:C6))": "several cells",
}


@pytest.fixture
def compute(make):
    """Writes each formula on a row of its own, with three more for its results."""

    def run(formulas, data=DATA):
        code = """
import { createWorkbook, exportToFile } from "ha:xlsx";
import { writeFileBinary } from "host:fs-write";
export default function ({ data, formulas }) {
  const book = createWorkbook();
  const sheet = book.addSheet("Q1").addData(data);
  formulas.forEach((formula, at) => sheet.setCell({ row: 1 + at * 7, col: 11 }, { formula }, { numFmt: "General" }));
  return exportToFile(book, "out.xlsx", writeFileBinary);
}"""
        made = make(code, {"data": data, "formulas": list(formulas)})
        return made.files["out.xlsx"], "\n".join(made.findings)

    return run


def results(path, formulas):
    sheet = openpyxl.load_workbook(path, data_only=True).active
    values = {formula: sheet.cell(1 + at * 7, 11).value for at, formula in enumerate(formulas)}
    return {formula: to_excel(value) if hasattr(value, "isoformat") else value for formula, value in values.items()}


def test_values_are_excels_where_the_engines_own_are_not(compute):
    assert results(compute(AS_IN_EXCEL)[0], AS_IN_EXCEL) == AS_IN_EXCEL


def test_what_is_in_doubt_gets_no_value_and_a_finding_with_the_cause(compute):
    path, said = compute(NOT_KNOWN)
    assert results(path, NOT_KNOWN) == dict.fromkeys(NOT_KNOWN)
    assert [cause for cause in NOT_KNOWN.values() if cause not in said] == []


def test_filled_down_formulas_read_their_own_rows_and_keep_their_text(compute):
    formulas = [f"'Q1'!B{row}&\"A{row}{{}}\"" for row in (1, 2, 6)]
    assert list(results(compute(formulas)[0], formulas).values()) == ["1A1{}", "3A2{}", "11A6{}"]


@pytest.mark.parametrize("stray", [0, 700, 1998])
def test_one_key_out_of_order_in_a_long_lookup_is_noticed(compute, stray):
    keys = [[5000 if at == stray else at] for at in range(2000)]
    assert "unsorted keys" in compute(["MATCH(2000,A:A)"], keys)[1]


def test_every_trusted_function_is_checked():
    checked = set(re.findall(r"([A-Z][A-Z.\d]*)\(", " ".join([*CALLS, *AS_IN_EXCEL])))
    assert set(SIGNATURES) - checked == {"ANCHORARRAY"}  # test_xlsx.py has it, as C1#.


@pytest.mark.slow
def test_libreoffice_agrees_on_every_function_and_on_arrays_for_its_single_values(compute, convert):
    formulas = [re.sub(r"(?<=[(,])[XYTDF](?=[,)])", lambda found: RANGES[found[0]], call) for call in CALLS]
    formulas += [
        f"SUMPRODUCT(IFERROR({lifted}*1,LEN({lifted}))*I1:I2)"
        for call in formulas
        if not re.match(r"GCD|LCM|YEARFRAC|HYPERLINK|AND|X?OR|.*(?:A1:A6,[12]\)|\{)|.LOOKUP|MATCH", call)
        for found in re.finditer(r"(?<=[(,])[\d.]+(?=[,)])", call)
        for lifted in [f"{call[: found.end()]}*A1:A2{call[found.end() :]}"]
    ]
    path = compute(formulas)[0]
    ours = results(path, formulas)
    openpyxl.load_workbook(path).save(path)  # Without the stored values.
    theirs = results(convert(path, "xlsx"), formulas)
    assert sum(value is None for value in ours.values()) < 5
    differing = [each for each in formulas if ours[each] not in (None, pytest.approx(theirs[each]))]
    pairs = [(each, str(ours[each]), str(theirs[each])) for each in differing]
    assert not [pair for pair in pairs if not pair[1][0] == pair[2][0] == "#"], pairs  # They name errors differently.


def test_a_whole_column_is_not_cut_short_above_the_end_of_a_spill(compute):
    path, said = compute(["SUMPRODUCT(--(A:A>0))"], data=[[{"formula": "SEQUENCE(50)"}]])
    assert openpyxl.load_workbook(path, data_only=True).active["K1"].value is None
    assert "whole column" in said
