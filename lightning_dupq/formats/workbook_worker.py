"""Reads a workbook's bytes from standard input and prints its visible sheets as JSON.

`workbooks.py` runs this file as a script, so it imports nothing of the package.
"""

import json
import sys
from datetime import datetime, timedelta
from io import BytesIO

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime):  # stored as a fraction of a day, so 9:05 may be 9:04:59.999
        return str((cell + timedelta(milliseconds=500)).replace(microsecond=0))
    return str(cell)


def main() -> None:
    workbook = CalamineWorkbook.from_filelike(BytesIO(sys.stdin.buffer.read()))
    sheets = {}
    for sheet in workbook.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            content = workbook.get_sheet_by_name(sheet.name)
            first_row = content.start[0] + 1 if content.start else 1
            rows = ([_text(cell) for cell in row] for row in content.to_python())
            sheets[sheet.name] = [
                (number, row) for number, row in enumerate(rows, first_row) if "".join(row).strip()
            ]
    sys.stdout.write(json.dumps(sheets))


if __name__ == "__main__":
    main()
