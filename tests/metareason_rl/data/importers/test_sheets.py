"""A spreadsheet is read as it is shown."""

import datetime
import io
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart
from openpyxl.drawing.image import Image
from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, OneCellAnchor
from openpyxl.drawing.xdr import XDRPositiveSize2D
from openpyxl.worksheet.cell_range import CellRange

from metareason_rl.data.problems import load_problems
from rollouts.errors import UserError
from tests.support import scribble

PICTURES = [scribble(number).png for number in range(3)]
FORMATS = [
    (0.25, "0%", "25%"),
    (8.7, "0.00", "8.70"),
    (12, "0.0", "12.0"),
    (8.66025, "0.0", "8.7"),
    (1 / 3, "# ?/?", "1/3"),
    (60, '0"°"', "60°"),
    (-3, "0_);(0)", "-3"),
    (0, '0;-0;"-"', "0"),
    (1e-5, "0.00E+00", "0.00001"),
    (12.0, "General", "12"),
    ("3/4/2025", "@", "3/4/2025"),
    (datetime.time(1, 12), "h:mm", "1:12"),
]


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.setenv("METAREASON_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def new_sheet(*rows, header=("question", "answer", "image")):
    sheet = openpyxl.Workbook().active
    for row in (header, *rows):
        sheet.append(row)
    return sheet


def load(sheet):
    sheet.parent.save("a.xlsx")
    return load_problems("a.xlsx")


def paste(sheet, number, anchor):
    sheet.add_image(Image(io.BytesIO(PICTURES[number])), anchor)


def pictures(problems):
    return [problem.image and PICTURES.index(Path(problem.image).read_bytes()) for problem in problems]


def test_numbers_have_their_formats():
    sheet = new_sheet(*(["Find x.", value] for value, _, _ in FORMATS))
    for row, (_, number_format, _) in enumerate(FORMATS, 2):
        sheet.cell(row, 2).number_format = number_format
    assert [problem.answer for problem in load(sheet)] == [shown for _, _, shown in FORMATS]


@pytest.mark.parametrize(
    ("before", "text", "style", "shown"),
    [
        ("5", "2", {"vertAlign": "superscript"}, "5²"),
        ("60", "0", {"vertAlign": "superscript"}, "60°"),
        ("45", "o", {"vertAlign": "superscript"}, "45°"),
        ("2", "0", {"vertAlign": "superscript"}, "2⁰"),
        ("2", "n+1", {"vertAlign": "superscript"}, "2^{n+1}"),
        ("x", "1", {"vertAlign": "subscript"}, "x₁"),
        ("4", "p", {"rFont": "Symbol"}, "4π"),
        ("13", "12", {"strike": True}, "13"),
        ("1", "2", {"b": True}, "12"),
    ],
)
def test_styled_text(before, text, style, shown):
    cell = CellRichText(before, TextBlock(InlineFont(**style), text))
    assert load(new_sheet(["Find x.", cell]))[0].answer == shown


def test_merged_cells_belong_to_all_their_rows():
    Path("p.png").write_bytes(PICTURES[0])
    sheet = new_sheet(["a", 1, "p.png"], ["b", 2], ["Part two"], ["c", 3], ["d", 4], ["e", 5])
    for cells in ("C2:C3", "A4:C4", "C5:C6"):
        sheet.merge_cells(cells)
    paste(sheet, 1, "C5")
    assert pictures(load(sheet)) == [0, 0, 1, 1, None]


def test_pasted_pictures_go_to_their_rows_and_a_logo_to_none():
    Path("p.png").write_bytes(PICTURES[0])
    sheet = new_sheet(
        ["a", 1, "p.png"], ["b", 2], ["c", 3], ["d", 4], header=["question", "answer", "image", "solution"]
    )
    paste(sheet, 0, "F1")
    paste(sheet, 1, "C3")
    # Its edge reaches up into the row above.
    paste(sheet, 2, OneCellAnchor(AnchorMarker(2, 0, 2, 180_000), XDRPositiveSize2D(900_000, 900_000)))
    paste(sheet, 2, "D5")
    assert pictures(load(sheet)) == [0, 1, 2, None]


def test_pictures_that_are_placed_in_cells():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["question", "answer", "image"])
        for row, number in enumerate((2, 0, 2), 1):
            sheet.write_row(row, 0, ["Find x.", row])
            sheet.embed_image(row, 2, f"{number}.png", {"image_data": io.BytesIO(PICTURES[number])})
        sheet.write_row(4, 0, ["Find x.", 4])
        sheet.insert_image(4, 2, "1.png", {"image_data": io.BytesIO(PICTURES[1])})
    assert pictures(load_problems("a.xlsx")) == [2, 0, 2, 1]


def test_pictures_in_the_cells_of_wps_office():
    new_sheet(["a", 1, ' =DISPIMG("ID_7",1)'], ["b", 2, ' =DISPIMG("ID_8",1)']).parent.save("a.xlsx")
    relations = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile("a.xlsx", "a") as archive:
        archive.writestr("xl/media/1.png", PICTURES[1])
        picture = '<pic><cNvPr name="ID_7"/><blip r:embed="rId1"/></pic>'
        archive.writestr("xl/cellimages.xml", f'<cellImages xmlns:r="{relations}">{picture}</cellImages>')
        relation = f'<Relationship Id="rId1" Type="{relations}/image" Target="media/1.png"/>'
        archive.writestr("xl/_rels/cellimages.xml.rels", f"<Relationships>{relation}</Relationships>")
    assert pictures(load_problems("a.xlsx", skip_bad_rows=True)) == [1]


def test_pasted_pictures_may_be_the_choices():
    sheet = new_sheet(["Which?", "B"], header=["question", "answer", "A", "B", "C"])
    for number, column in enumerate("CDE"):
        paste(sheet, number, f"{column}2")
    assert load(sheet)[0].choices == ("[Picture 1]", "[Picture 2]", "[Picture 3]")


def test_what_lies_on_a_sheet_and_cannot_be_read_is_named():
    sheet = new_sheet(["a", 1], [], ["b", 2])
    paste(sheet, 0, "C3")
    sheet.add_chart(BarChart(), "C4")
    with pytest.raises(UserError, match=r"(?s)row 3: .*between the problems.*row 4: a shape"):
        load(sheet)


@pytest.mark.parametrize("first_row", [["Questions", "Ans"], ["Task", "Key", "Picture"], ["Find z.", 9]])
def test_another_sheet_that_may_hold_problems_is_named(first_row):
    sheet = new_sheet(["a", 1])
    sheet.parent.create_sheet("More").append(first_row)
    with pytest.raises(UserError, match="has the sheets Sheet, More; name one"):
        load(sheet)


def test_memory_follows_the_filled_cells():
    sheet = new_sheet(["a", 1])
    load(sheet)  # Imports are not measured.
    sheet["XFD1048576"] = " "
    sheet.merged_cells.add(CellRange("E1:Z1000000"))
    sheet.parent.save("a.xlsx")
    tracemalloc.start()
    try:
        assert len(load_problems("a.xlsx")) == 1
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_the_older_format_of_excel():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Problems")
    sheet.write(0, 0, "question")
    sheet.write(0, 1, "answer")
    sheet.write_merge(1, len(FORMATS) + 1, 0, 0, "Find x.")
    for row, (value, number_format, _) in enumerate(FORMATS, 1):
        sheet.write(row, 1, value, xlwt.easyxf(num_format_str=number_format))
    sheet.write_rich_text(len(FORMATS) + 1, 1, ["5", ("2", xlwt.easyfont("escapement superscript"))])
    book.save("a.xls")
    assert [problem.answer for problem in load_problems("a.xls")] == [*(shown for _, _, shown in FORMATS), "5²"]


def test_opendocument():
    def cell(text, attributes="", more=""):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p>{more}</table:table-cell>"

    def number(text, value, kind="float"):
        return cell(text, f'office:value-type="{kind}" office:value="{value}"')

    frame = '<draw:frame svg:y="{}"><draw:image xlink:href="Pictures/{}.png"/></draw:frame>'
    note = "<office:annotation><text:p>Check this.</text:p></office:annotation>"
    rows = [
        cell("question") + cell("answer"),
        cell("Find<text:s/>x.", 'table:number-rows-spanned="2"', note) + number("25%", 0.25, "percentage"),
        "<table:covered-table-cell/>" + number("1.008,70", 1008.7),
        cell("y", more=frame.format("0cm", 0)) + cell('5<text:span text:style-name="up">2</text:span> m'),
        cell("z") + number("12.0", 12),
    ]
    empty = '<table:table-cell table:number-columns-repeated="16000"/>'
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name.replace("draw", "drawing")}:1.0"'
        for name in ("office", "table", "text", "style", "draw", "svg", "xlink")
    )
    with zipfile.ZipFile("a.ods", "w") as archive:
        for index, picture in enumerate(PICTURES):
            archive.writestr(f"Pictures/{index}.png", picture)
        archive.writestr(
            "content.xml",
            f'<office:document-content {names}><office:automatic-styles><style:style style:name="up">'
            '<style:text-properties style:text-position="super 58%"/></style:style></office:automatic-styles>'
            '<office:body><office:spreadsheet><table:table table:name="S">'
            f"<table:shapes>{frame.format('52pt', 1)}</table:shapes>"
            + "".join(f"<table:table-row>{row}{empty}</table:table-row>" for row in rows)
            + f'<table:table-row table:number-rows-repeated="1048000">{empty}</table:table-row>'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    problems = load_problems("a.ods")
    found = [(problem.question, problem.answer) for problem in problems]
    assert found == [("Find x.", "25%"), ("Find x.", "1008.70"), ("y", "5² m"), ("z", "12.0")]
    assert pictures(problems) == [None, None, 0, 1]
