"""One table as the Excel file of a Business Central configuration package.

The import does not read the header. It needs an XML map that names the fields, and an Excel table whose columns are
bound to that map. XlsxWriter writes neither binding nor map, so they are added to its file.
"""

import io
import re
from collections.abc import Sequence
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa

from replen_actors.errors import InputError
from replen_actors.exports.workbooks import SHEET_ROWS, SheetColumn, open_workbook, rows_of

_HEADER_ROW = 2
_MAX_ROWS = SHEET_ROWS - _HEADER_ROW
_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/xmlMaps"


def write_package(package: str, table_id: int, caption: str, rows: pa.Table, sink: IO[bytes]) -> None:
    """The columns of `rows` are named after the table's fields, with its primary key first."""
    if len(rows) > _MAX_ROWS:
        raise InputError(
            f"{len(rows):,} lines do not fit the one sheet of a configuration package, which holds {_MAX_ROWS:,}. "
            "Export some locations or items at a time."
        )
    plain, titles = io.BytesIO(), rows.column_names
    with open_workbook(plain, streamed=False) as workbook:
        sheet = workbook.sheet(caption)
        for place, text in enumerate((package, caption, str(table_id))):
            sheet.write_string(0, place, text)
        last = _HEADER_ROW + max(len(rows), 1)
        sheet.add_table(_HEADER_ROW, 0, last, len(titles) - 1, {"columns": [{"header": title} for title in titles]})
        columns = [SheetColumn(title, max(len(title) + 6, 14)) for title in titles]
        workbook.fill(sheet, columns, rows.schema, rows_of(rows.to_batches()), _HEADER_ROW)

    record, fields = _element_name(caption), [(_element_name(each.name), _xsd_type(each.type)) for each in rows.schema]
    with ZipFile(plain) as source, ZipFile(sink, "w", ZIP_DEFLATED) as target:
        for name in source.namelist():
            part = source.read(name)
            if name == "xl/tables/table1.xml":
                part = _bound(part.decode(), record, fields).encode()
            elif name == "xl/_rels/workbook.xml.rels":
                link = f'<Relationship Id="rIdMap" Type="{_RELATION}" Target="xmlMaps.xml"/></Relationships>'
                part = part.replace(b"</Relationships>", link.encode())
            target.writestr(name, part)
        target.writestr("xl/xmlMaps.xml", _xml_map(record, fields))


def _element_name(caption: str) -> str:
    return re.sub(r"[ .]", "", caption).replace("-", "_")


def _xsd_type(kind: pa.DataType) -> str:
    if pa.types.is_string(kind):
        return "string"
    return "date" if pa.types.is_date(kind) else "integer" if pa.types.is_integer(kind) else "decimal"


def _bound(table: str, record: str, fields: Sequence[tuple[str, str]]) -> str:
    def column(found: re.Match[str]) -> str:
        name, kind = fields[int(found[2]) - 1]
        binding = f'<xmlColumnPr mapId="1" xpath="/DataList/{record}List/{record}/{name}" xmlDataType="{kind}"/>'
        return f'{found[1]} uniqueName="{name}">{binding}</tableColumn>'

    return re.sub(r'(<tableColumn id="(\d+)"[^>]*)/>', column, table).replace(" ref=", ' tableType="xml" ref=', 1)


def _xml_map(record: str, fields: Sequence[tuple[str, str]]) -> str:
    def value(name: str, kind: str) -> str:
        return f'<xsd:element name="{name}" type="xsd:{kind}"/>'

    def group(name: str, *children: str, occurs: str = "") -> str:
        inside = f"<xsd:complexType><xsd:sequence>{''.join(children)}</xsd:sequence></xsd:complexType>"
        return f'<xsd:element name="{name}"{occurs}>{inside}</xsd:element>'

    records = group(record, *(value(*field) for field in fields), occurs=' maxOccurs="unbounded"')
    table = group(f"{record}List", value("TableID", "integer"), value("PackageCode", "string"), records)
    return (
        f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n<MapInfo xmlns="{_MAIN}" SelectionNamespaces="">'
        '<Schema ID="Schema1"><xsd:schema xmlns:xsd="http://www.w3.org/2001/XMLSchema" xmlns="">'
        f"{group('DataList', table)}</xsd:schema></Schema>"
        '<Map ID="1" Name="DataList_Map" RootElement="DataList" SchemaID="Schema1" '
        'ShowImportExportValidationErrors="false" AutoFit="true" Append="false" PreserveSortAFLayout="true" '
        'PreserveFormat="true"/></MapInfo>'
    )
