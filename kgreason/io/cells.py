"""The text that a person sees for a value in a workbook or a data frame."""

import calendar
import datetime as dt
import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from kgreason.io.text import clean_name

# Text in quotes, an escaped character, a currency, another code in brackets, or padding.
_LITERAL = r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<sign>[^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].'
_NUMBER_PART = re.compile(rf"{_LITERAL}|(?P<code>[#,]*0[0,]*(?:\.0+)?|[#?0@]|[eE][+-])")
_DATE_PART = re.compile(rf"{_LITERAL}|(?P<code>AM/PM|y+|m+|d+|h+|s+)", re.IGNORECASE)
# Excel shows these as the reader's own system does, which the file does not record.
_SYSTEM_DATES = re.compile(r"mm-dd-yy$|m/d/yy h:mm$|\[\$-(F[48]00|x-sys)", re.IGNORECASE)
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def value_name(value: Any) -> str:
    """The name that a value stands for: 7 for 7.0, and "" for a missing one."""
    if isinstance(value, str):
        return clean_name(value)
    if getattr(value, "ndim", None) == 0:  # A tensor or a NumPy number.
        value = value.item()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return clean_name(value.decode(errors="backslashreplace"))
    return clean_name(str(value))


def cell_name(value: Any, number_format: str) -> str:
    """The name in a workbook's cell, as its `number_format` shows it where that is a usual one."""
    if isinstance(value, bool):
        return str(value).upper()
    shown = None
    if isinstance(value, int | float) and math.isfinite(value):
        value = float(f"{value:.15g}") if isinstance(value, float) else value  # Excel's precision.
        shown = _show_number(value, number_format.split(";")[0])
    elif isinstance(value, dt.date | dt.time) and not _SYSTEM_DATES.match(number_format):
        shown = _show_date(value, number_format.split(";")[0])
    return value_name(shown or value)


def _show_number(value: float, pattern: str) -> str | None:
    codes = [part["code"] for part in _NUMBER_PART.finditer(pattern) if part["code"]]
    if len(codes) != 1 or "0" not in codes[0] or codes[0].endswith(","):
        return None
    whole, _, decimals = codes[0].partition(".")
    number = abs(Decimal(str(value))) * (100 if "%" in _NUMBER_PART.sub("", pattern) else 1)
    rounded = _EXACT.quantize(number, Decimal(1).scaleb(-len(decimals)))
    digits, point, fraction = format(rounded, ",f" if "," in whole else "f").partition(".")
    text = digits.zfill(whole.count("0")) + point + fraction
    shown = _NUMBER_PART.sub(lambda part: text if part["code"] else _literal(part), pattern)
    return f"-{shown.strip()}" if value < 0 else shown


def _show_date(value: dt.date | dt.time, pattern: str) -> str | None:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date(1900, 1, 1), value)
    year, month, day, hour, minute, second, weekday, *_ = value.timetuple()
    codes = [part["code"].lower() for part in _DATE_PART.finditer(pattern) if part["code"]]
    numbers = {"m": month, "d": day, "h": hour, "s": second}
    if "am/pm" in codes:
        numbers["h"] = hour % 12 or 12
    words = {
        "mmm": calendar.month_abbr[month],
        "mmmm": calendar.month_name[month],
        "ddd": calendar.day_abbr[weekday],
        "dddd": calendar.day_name[weekday],
        "yy": f"{year % 100:02}",
        "yyyy": str(year),
        "am/pm": "AM" if hour < 12 else "PM",
    }
    texts = []
    for before, code, after in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        if code in words:
            texts.append(words[code])
        elif len(code) <= 2 and code[0] in numbers:
            is_minute = code[0] == "m" and (before[:1] == "h" or after[:1] == "s")
            texts.append(str(minute if is_minute else numbers[code[0]]).zfill(len(code)))
        else:
            return None
    if not texts:
        return None
    return _DATE_PART.sub(lambda part: texts.pop(0) if part["code"] else _literal(part), pattern)


def _literal(part: re.Match[str]) -> str:
    return part["quoted"] or part["escaped"] or part["sign"] or ""
