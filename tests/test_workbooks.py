"""Workbooks and XML give the same forum as CSV, and nothing in them expands without bound."""

import zipfile
from datetime import datetime

import pytest

from lightning_dupq.corpus import Question
from lightning_dupq.errors import DupqError
from lightning_dupq.formats import read_forum, workbooks
from tests.test_exports import EXPORTS

POST = Question("1", "Tea & milk", "", datetime(2024, 2, 13, 9, 5))
_OASIS = "urn:oasis:names:tc:opendocument:xmlns"


def text_row(*cells):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    return f"<table:table-row>{''.join(map(cell.format, cells))}</table:table-row>"


def write_ods(path, *sheets):
    spaces = " ".join(f'xmlns:{name}="{_OASIS}:{name}:1.0"' for name in ("office", "table", "text"))
    tables = "".join(
        f'<table:table table:name="S{n}">{s}</table:table>' for n, s in enumerate(sheets)
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>{tables}"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def changed_xlsx(path, old, new):
    with (
        zipfile.ZipFile(EXPORTS / "jira.xlsx") as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return path


def test_typed_cells_behind_a_cover_sheet(tmp_path):
    row = (
        '<table:table-row><table:table-cell office:value-type="float" office:value="1"/>'
        '<table:table-cell office:value-type="date" office:date-value="2024-02-13T09:05:00"/>'
        + text_row("Tea &amp; milk").removeprefix("<table:table-row>")
    )
    sheet = text_row("Bugs") + text_row("Id", "Created", "Title") + row + text_row("Total", "1")
    path = write_ods(tmp_path / "a.ods", text_row("About this report"), sheet)
    assert read_forum(path).questions == (POST,)


def test_the_binary_workbook_of_older_excels():
    assert read_forum(EXPORTS.parent / "excel97.xls").questions == (POST,)


@pytest.mark.parametrize(
    "text",
    [
        "<html><table><tr><td>JIRA</td></tr></table><table><tr><th>Key<th>Summary<th>Created</tr>"
        "<tr><td><a href='x'>1</a></td><td><p>Tea &amp; milk</p></td><td>13/Feb/24 9:05 AM</td>"
        "</tr></table><table><tr><td>Generated at noon by Ann.</td></tr></table></html>",
        '<?xml version="1.0"?><Workbook><Table><Row><Cell><Data>Id</Data></Cell><Cell/><Cell><Data>'
        "Summary</Data></Cell><Cell><Data>Date Submitted</Data></Cell></Row><Row><Cell><Data>1"
        '</Data></Cell><Cell ss:Index="3"><Data>Tea &amp; milk</Data></Cell><Cell><Data>'
        "2024-02-13 09:05</Data></Cell></Row></Table></Workbook>",
        "id\ttitle\tdate\n1\tTea & milk\t2024-02-13 09:05",
    ],
)
def test_what_trackers_call_excel(tmp_path, text):
    (tmp_path / "a.xls").write_text(text)
    assert read_forum(tmp_path / "a.xls").questions == (POST,)


def test_workbooks_past_the_limits(tmp_path, monkeypatch):
    end = b"</sheetData>"
    corner = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    for name, extra in {"corner": corner, "bomb": b" " * 70 * 2**20}.items():
        with pytest.raises(DupqError, match="expands"):
            read_forum(changed_xlsx(tmp_path / f"{name}.xlsx", end, extra + end))
    monkeypatch.setattr(workbooks, "_FREE_MEMORY_BYTES", 100 * 2**20)
    repeated = text_row("x" * 10_000).replace("row>", 'row table:number-rows-repeated="99999">', 1)
    with pytest.raises(DupqError, match="expands"):
        read_forum(write_ods(tmp_path / "repeated.ods", repeated))


@pytest.mark.parametrize("data", [b"PK\x03\x04 cut off", b"\xd0\xcf\x11\xe0 cut off"])
def test_damaged_workbooks(tmp_path, data):
    (tmp_path / "a.xls").write_bytes(data)
    with pytest.raises(DupqError, match="not a readable workbook"):
        read_forum(tmp_path / "a.xls")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE rss [<!ENTITY a "aaaa">]><rss>&a;</rss>', "declares the entity"),
        ('<!DOCTYPE rss [<!ENTITY a SYSTEM "a.txt">]><rss>&a;</rss>', "declares the entity"),
        ("<a>" * 1000, "nested"),
        ("<rss><channel>", "cut-off XML"),
    ],
)
def test_xml_past_the_limits(tmp_path, text, message):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(DupqError, match=message):
        read_forum(tmp_path / "a.xml")
