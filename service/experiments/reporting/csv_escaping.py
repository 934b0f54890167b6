"""Text in CSV that a spreadsheet will not run as a formula, and the way back.

A spreadsheet may trim spaces, and in many countries it splits at semicolons, whatever the quotes.
So an apostrophe goes wherever a cell could start with a formula.

>>> escape_cell("a;=1+1")
"a;'=1+1"
>>> unescape_cell(escape_cell(" =1+1"))
' =1+1'
"""

import re

_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
# An apostrophe that is there already is escaped too, or the way back would drop it.
_UNSAFE = re.compile(_CELL_START + r"""(?='|[\s"\ufeff]*+[=+\-@＝＋－＠])""")
_ESCAPE = re.compile(_CELL_START + "'")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def escape_cell(text: str) -> str:
    return text if _NUMBER.fullmatch(text) else _UNSAFE.sub("'", text)


def unescape_cell(text: str) -> str:
    return _ESCAPE.sub("", text)
