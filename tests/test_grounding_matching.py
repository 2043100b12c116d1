"""What counts as occurring in a text, through `decode`."""

import json
import random
import unicodedata
from datetime import date, datetime, time
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency

from shapecall import Grounded, InvalidOutputError, decode


def is_found(kind, value, source, **options):
    try:
        decode(Grounded[kind], json.dumps(value), source=source, **options)
    except InvalidOutputError as error:
        assert "is not in the text" in str(error)
        return False
    return True


def check(kind, source, present, absent, **options):
    assert [one for one in present if not is_found(kind, one, source, **options)] == []
    assert [one for one in absent if is_found(kind, one, source, **options)] == []


@pytest.mark.parametrize(
    ("source", "present", "absent"),
    [
        ("ACME  TOOLS\r\n LTD.", ["Acme Tools Ltd", "tools", "Ltd."], ["Acme Ltd", "cme", "Tool"]),
        ("now here", ["now\nhere"], ["nowhere", "", " "]),
        ("MART S / B (5195-X)", ["Mart S/B", "(5195-X)", "5195"], ["519", "SB"]),
        ("Name:___Ann Lee___", ["Ann Lee"], ["An"]),
        ("O’Neil – “Sons”…", ['O\'Neil - "Sons"...'], ["ONeil"]),
        ("Große Straße", ["GROSSE STRASSE"], ["Gros"]),
        ("İSTANBUL IŞIK ΟΔΟΣ", ["istanbul", "Işık", "οδος"], ["stanbul"]),
        (unicodedata.normalize("NFD", "Café 한국"), ["café", "한국"], ["cafe", "하"]),
        ("ﬁne Ｓｏｎｙ ｶﾞｽ co\xadoperate Acme™", ["fine Sony ガス cooperate", "Acme"], ["operate"]),
        ("发票由北京华为技术\n有限公司开具", ["华为技术有限公司"], ["华为公司"]),
        ("私はToyotaのコーヒーを", ["Toyota", "コーヒー"], ["Toyo"]),
        ("삼성전자는 บริษัทสยามจำกัด", ["삼성전자", "สยาม"], ["삼전"]),
        ("भारती एयरटेल", ["भारती"], ["भारत"]),
        ("1,250.50 1.300,75 v1.2.30", ["1,250.50"], ["250.50", "50", "1,250", "75", "v1.2"]),
        ("17,250,Lot 3,81100 Johor", ["17", "250", "81100"], []),
        ("Inter-\nnational Smith-\nJones", ["International Smith-Jones"], ["SmithJones"]),
        ("ООО «Ромашка» \x1b[1;32mAcme\x1b[0m", ['ООО "Ромашка"', "Acme"], ["32mAcme"]),
        ("a.*b (c) \ud800", ["a.*b", "(c)"], ["a.b"]),
    ],
)
def test_strings(source, present, absent):
    check(str, source, present, absent)


@pytest.mark.parametrize(
    ("source", "present", "absent"),
    [
        ("Total 1,250.50.", [1250.5], [1, 250, 250.5, 50, 1250, 1.25, 125050, -1250.5]),
        ("1.250,50 €", [1250.5], [1.25, 250.5, 50]),
        ("Total 1 250,50", [1250.5], [1, 250.5, 250]),
        ("1\u202f250,50 and 10 000", [1250.5, 10000], [1, 250.5, 10, 0]),
        ("Pens 2 100.00 200.00", [2, 100, 200], [0, 100200]),
        ("Stifte 2 149,00 298,00", [2, 149, 298], [0]),
        ("3 1 250,50", [3, 1250.5], [31250.5]),
        ("1,250", [1250, 1.25], [1, 250]),
        ("0,250 12,50", [0.25, 12.5], [250, 12, 1250]),
        ("1,234,567", [1234567], [1234.567, 234567, 1234]),
        ("₹12,34,567.50 CHF 1'250.50 2’000", [1234567.5, 1250.5, 2000], [34, 567.5, 250.5, 2]),
        ("RM9.00 $5 7kg 3.12S Rs.500 2x4.50", [9, 5, 7, 3.12, 500, 2, 4.5], [0, 900, 0.5, 12]),
        ("(12.00) ($3.00) (RM 4.00) (5 €)", [-12, 12, -3, -4, -5], []),
        ("is -12.00, −3, -$4, $-5 or -RM6", [-12, -3, -4, -5, -6], [12, 3, 4, 5, 6]),
        ("7.00- and - 8 and RM-0.02", [-7, 7, -8, 8, -0.02], []),
        ("Buy:\n-5 apples\n-12.00\n1 -BOX 7", [5, -12, 7], [12]),
        ("余额-12元 Discount-3.50", [-12, -3.5], []),
        ("10-20, INV-1042, Tea-----3.50", [10, 20, 1042, 3.5], [-10, -20, -1042, -3.5]),
        (
            "04/05/2026 10:30:15 2027-06-07 08.09.2028",
            [2026, 2027],
            [4, 5, 10, 30, 15, 6, -6, 8.09],
        ),
        ("555-123-4567 AB12CD v1.2.3", [], [555, 123, 4567, 12, 1.2, 2.3, 3]),
        ("5kg", [5], []),
        ("12 500 EUR, $3 400.50, 7 234 567.89", [12500, 3400.5, 7234567.89], [12, 500, 3, 567.89]),
        ("4 May 2026, May 14, 2027, 15-May-28", [2026, 2027], [4, 14, 15, 28]),
        ("2026年5月14日 or 04 / 06 / 2027", [2026, 2027], [5, 14, 4, 6]),
        ("2026-05-04T10:30:00+02:00", [2026], [10, 30, 2, 0]),
        ("4 May 1250.50\n2 SET 12\nRoom 17 - 5 May 2026", [1250.5, 2, 12, 17], [1250]),
        ("(555) 123-4567 or 556-1234", [], [555, -555, 123, 4567, 556, 1234]),
        ("+44 20 7946 0958, 03-3271 9872, 01 23 45 67 89", [], [44, 20, 7946, 3, 9872, 23, 89]),
        ("+1 250 000, +12 500, 500-1000, +3 10.50", [1250000, 12500, 500, 1000, 3, 10.5], []),
        ("INV-2026-0042 550e8400-e29b-41d4-a716-446655440000", [], [42, 550, 41, 716]),
        ("tax .14 No.53 Tea....60", [0.14, 53, 60], [14, 0.53, 0.6]),
        ("1,2,3 pen,4,15\nink,12.50,3.20", [1, 2, 3, 4, 15, 12.5, 3.2], [50, 50.3]),
        ("1.5e3 2E-4", [1500, 0.0002], [1.5, 3, 4]),
        ("合计１，２５０．５元 ٣٤٫٥", [1250.5, 34.5], [250, 34]),
        (
            "-€\xa012,50 -R$\xa03 \u200e-\u200e4 \x1b[31m-5\x1b[0m ‑6",
            [-12.5, -3, -4, -5, -6],
            [12.5, 31],
        ),
        ("<td>-2</td> `-3` {-4} “-5” 余额：-6", [-2, -3, -4, -5, -6], [2, 3, 4, 5, 6]),
        ('5\'-11" or 2"-4"', [5, 11, 2, 4], []),
        ("1\u2007250,50 or 3·5 mg", [1250.5, 3.5], [250.5, 5]),
        ("2½ h, 3 ¼ in, ¾ cup", [2.5, 3.25, 0.75], [2, 3]),
        ("9" * 5000 + " 7", [7], [9]),
    ],
)
def test_numbers(source, present, absent):
    check(float, source, present, absent)


def test_long_numbers_are_compared_exactly():
    check(int, "id 12345678901234567890123456789012", [12345678901234567890123456789012], [])
    check(int, "id 12345678901234567891", [], [12345678901234567890])
    check(Decimal, "0.10000000000000000001 2,50", ["0.10000000000000000001", 2.5], ["0.1"])


@pytest.mark.parametrize(
    "source",
    [
        *("2026-05-04", "2026/5/4", "04/05/2026", "4.5.2026", "04-05-26", "5/4/26", "20260504"),
        *("2026-05-04T10:00:00Z", "04 / 05 / 2026", "04 05 2026", "2026. 5. 4.", "04052026"),
        *("4 May 2026", "May 4, 2026", "May 4th 2026", "the 4th of May, 2026", "04MAY26"),
        *("4-May-26", "2026-May-04", "Mon, 04 May 2026 10:00", "4 May\n2026", "May 4, '26"),
        *("4th day of May, 2026", "4-6 May 2026", "May 2–4, 2026", "01/05/2026-04/05/2026"),
        *("4. Mai 2026", "4 de mayo de 2026", "4 de maio de 2026", "4 maggio 2026", "4 mei 2026"),
        *("4 мая 2026 г.", "4 maja 2026", "4 Mayıs 2026", "2026. május 4.", "4 Μαΐου 2026"),
        *("2026年5月4日", "２０２６年５月４日", "2026년 5월 4일", "٤ مايو ٢٠٢٦", "4 मई 2026"),
        *("Mon May  4 10:00:00 UTC 2026", "May 4 , 2026", "May.4.2026", "4 th May 2026", "5/4/'26"),
        *("04\u201105\u20112026", "04.\xa005.\xa02026", "4\r\n      May 2026", "May 4th of 2026"),
        *("4 to 6 May 2026", "from 4 May to 6 June 2026", "May 4 - June 6, 2026", "4 במאי 2026"),
        *("ngày 4 tháng 5 năm 2026", "DATE:04/05/202610:30", "No. 12 May 4, 2026", "4 MAY 26 9:30"),
        *("4thMay2026", "4ᵗʰ May 2026", "4\u200f/5\u200f/2026", "4 พ.ค. 2026"),
    ],
)
def test_one_date_in_many_spellings(source):
    check(date, source, ["2026-05-04"], ["2026-05-14", "2025-05-04", "1926-05-04", "2020-05-04"])


@pytest.mark.parametrize(
    ("source", "order", "present", "absent"),
    [
        ("04/05/2026", None, ["2026-05-04", "2026-04-05"], []),
        ("04/05/2026", "DMY", ["2026-05-04"], ["2026-04-05"]),
        ("04/05/2026", "MDY", ["2026-04-05"], ["2026-05-04"]),
        ("04/05/06", "YMD", ["2004-05-06"], ["2006-05-04", "2006-04-05"]),
        ("12/28/2017 2026-05-04", "DMY", ["2017-12-28", "2026-05-04"], ["2026-04-05"]),
        ("4 May 2026", "MDY", ["2026-05-04"], ["2026-04-05"]),
        ("14/05/2026", None, [], ["2026-05-04", "2020-05-14", "2026-05-01"]),
        ("1/2/85 3/4/55", "DMY", ["1985-02-01", "1955-04-03", "2055-04-03"], ["2085-02-01"]),
        ("1er février 2026, 2 fevrier 2026", None, ["2026-02-01", "2026-02-02"], []),
        ("3. Maerz 2026, Sept. 5, 2026", None, ["2026-03-03", "2026-09-05"], []),
        ("May 2026, 31/02/2026, 10.1.2.20", None, [], ["2026-05-01", "2026-05-20", "2020-02-01"]),
        ("4 May 2026 12 items", None, ["2026-05-04"], ["2026-05-12"]),
        ("28 Dec – 3 Jan 2027", None, ["2026-12-28", "2027-01-03"], ["2027-12-28"]),
        ("2026-05-04 - 6 June 2026", None, ["2026-05-04", "2026-06-06"], ["2026-06-04"]),
        ("v4.5.26 INV-20260504, 4 May 10 am", None, [], ["2026-05-04", "2010-05-04"]),
        ("04ENE26, 5 stycznia 2026", None, ["2026-01-04", "2026-01-05"], []),
        ("on 14 May 2026", None, ["2026-05-14"], ["2026-05-04"]),
    ],
)
def test_dates(source, order, present, absent):
    check(date, source, present, absent, date_order=order)


@pytest.mark.parametrize(
    ("source", "present", "absent"),
    [
        ("4 May 2026 at 2:30 pm", ["04T14:30:00", "04T14:30:00Z"], ["04T02:30:00", "04T00:00:00"]),
        ("Date: 4 May 2026\nTill 3\nTime: 13 : 58", ["04T13:58:00"], ["04T13:59:00"]),
        ("4 May 2026 9:00\n5 May 2026 10:00", ["04T09:00:00", "05T10:00:00"], ["05T09:00:00"]),
        ("2026年5月4日下午3点", ["04T15:00:00"], ["04T03:00:00"]),
        ("4 May 2026, 10:00-11:30", ["04T10:00:00", "04T11:30:00"], []),
        (
            "2026-05-04T10:00:05+02:00",
            ["04T10:00:05+02:00", "04T08:00:05Z", "04T10:00:05"],
            ["04T10:00:05Z", "04T02:00:00"],
        ),
    ],
)
def test_dates_with_times(source, present, absent):
    check(datetime, source, *([f"2026-05-{one}" for one in group] for group in (present, absent)))


def test_times():
    present = ["09:00:00", "00:15:00", "14:30:00", "18:00:00"]
    check(time, "9am, 12:15 a.m., 14h30, 18 Uhr, 7.45", present, ["12:15:00", "07:45:00"])
    check(time, "2:30 p. m., 16 h 45", ["14:30:00", "16:45:00"], ["02:30:00"])
    check(time, "2:30-4:00 pm, 9 to 5pm", ["14:30:00", "16:00:00", "09:00:00"], ["04:00:00"])


LOCALES = "en en_IN ar ca cs da de de_AT de_CH el es fi fr he hi hr hu id it ja ko ms nb nl pl pt"
LOCALES += " pt_PT ro ru sk sv th tr uk zh"


def test_a_swiss_amount_has_its_minus_after_the_currency():
    check(float, "CHF-1’234’567.50", [-1234567.5], [-1234566.5])


@pytest.mark.parametrize("locale", LOCALES.split())
def test_amounts_and_dates_as_software_writes_them(locale):
    for amount in (-1234567.5, -12.5, 1250.5):
        check(float, format_currency(amount, "EUR", locale=locale), [amount], [amount + 1])
        booked = format_currency(amount, "USD", locale=locale, format_type="accounting")
        check(float, booked, [amount], [])
    for day in (date(2026, month, 24) for month in range(1, 13)):
        for width in ("short", "medium", "long", "full"):
            check(date, format_date(day, width, locale), [day.isoformat()], ["2026-01-04"])


@pytest.mark.parametrize("padding", ["", "x y " * 500])
def test_spans_count_what_cannot_be_seen(connect, server, padding):
    text = (
        f"\u200f{padding}… \x1b[1mAcme\x1b[0m\u200f \u200e-\u200e12.50\u200f 4\u200f/5/2026\u200f"
    )
    server.script(["Acme", -12.5, "2026-05-04"])
    spans = connect().run(text, output=Grounded[tuple[str, float, date]]).spans.values()
    assert [text[slice(*span)] for span in spans] == ["Acme", "-\u200e12.50", "4\u200f/5/2026"]


@pytest.mark.parametrize("length", [60, 600])
def test_any_run_of_words_is_found_and_no_other(length):
    rng = random.Random(1)
    words = [rng.choice(["a", "b", "ab", "é"]) for _ in range(length)]
    source = "".join(word + rng.choice([" ", "\n", "\t "]) for word in words).upper()
    for _ in range(300):
        value = " ".join(rng.choices(["a", "b", "ab", "é"], k=rng.randint(1, 7)))
        assert is_found(str, value, source) == (f" {value} " in f" {' '.join(words)} ")


def test_any_amount_is_found_in_any_style():
    rng = random.Random(2)
    for _ in range(300):
        amount = rng.randrange(10 ** rng.randint(1, 11)) / 100
        group, point = rng.choice([",.", ".,", " ,", " .", "'.", "\xa0,"])
        written = f"{amount:,.2f}".translate({ord(","): group, ord("."): point})
        check(float, f"Total: {written} EUR", [amount], [round(amount + 0.01, 2), -amount - 1])


def test_labels_of_real_receipts_are_accepted(corpus):
    kinds = {"company": str, "date": date, "total": float}
    refused = [
        (receipt["id"], name)
        for receipt in corpus("receipts")
        for name, kind in kinds.items()
        if not is_found(kind, receipt["value"][name], receipt["text"], date_order="DMY")
    ]
    assert refused == []
