"""Tables, headings, lists and reading order, as Markdown and as boxes."""

import random
import re
import textwrap
from collections import Counter

import pypdfium2 as pdfium
import pytest
from markdown_it import MarkdownIt

from benchmarks.documents_generated import table_page
from examples.minutes import AGAINST, FOR
from proctor.apps.documents import Page
from proctor.apps.documents.page.content import Box, PageContent, Word
from proctor.apps.documents.readers import embedded, ocr
from proctor.apps.documents.structure.arrangement import blocks_of
from proctor.apps.documents.structure.blocks import Block
from proctor.apps.documents.structure.markdown import blocks_in, markdown_of
from proctor.apps.documents.structure.outline import outlined
from proctor.apps.documents.tables.table import Cell, Table, relations
from tests.apps.documents.drawing import PROSE, SIZE, saved, scan_of, write

STATEMENT = [
    ["Date", "Details", "Debit", "Credit", "Balance"],
    ["01 Mar", "Opening balance", "", "", "100.00"],
    ["02 Mar", "Card payment\nQuay Stores", "20.50", "", "79.50"],
    ["05 Mar", "Refund", "", "4.25", "83.75"],
    ["09 Mar", "Harbour dues", "13.00", "", "70.75"],
]
UNWRAPPED = [[text.replace("\n", " ") for text in row] for row in STATEMENT]


def statement(canvas):
    y = 250
    for row in STATEMENT:
        for x, text in zip((40, 100), row, strict=False):
            write(canvas, text.split("\n"), x, y)
        for x, text in zip((260, 320, 385), row[2:], strict=True):
            canvas.drawRightString(x, y, text)
        y -= 14 * (1 + row[1].count("\n"))


def blocks(path, count=1, read=embedded.text):
    contents = [read(Page(path, number + 1)).content for number in range(count)]
    return outlined([blocks_of(each, "both") for each in contents], [each.height for each in contents])


def grids(path, **options):
    return [block.table.grid() for block in blocks(path, **options)[0] if block.table]


def test_neighbours_skip_empty_cells_and_a_spanning_cell_has_several():
    cells = (Cell(0, 0, "T op", columns=3), Cell(1, 0, "a"), Cell(1, 2, "c"))
    assert set(relations([Table(cells)])) == {
        ("top", "a", "below"),
        ("top", "c", "below"),
        ("a", "c", "right"),
    }


def test_a_statements_debits_and_credits_keep_their_columns(tmp_path):
    assert grids(saved(tmp_path, statement)) == [UNWRAPPED]


@pytest.mark.parametrize("read", [ocr.ocr, ocr.cleanup])
def test_so_do_those_of_its_crooked_scan(tmp_path, read):
    assert grids(saved(tmp_path, scan_of(statement, degrees=2)), read=read) == [UNWRAPPED]


def test_figures_that_end_flush_belong_to_the_header_that_starts_before_them(tmp_path):
    def draw(canvas):
        for x, text in ((20, "Details"), (100, "Debit"), (200, "Credit"), (300, "Balance")):
            write(canvas, [text], x)
        write(canvas, ["", "Shop", "Fee"], 20)
        for y in (236, 222):
            canvas.drawRightString(190, y, "2.00")
            canvas.drawRightString(390, y, "8.00")

    assert grids(saved(tmp_path, draw))[0][1] == ["Shop", "2.00", "", "8.00"]


def test_amounts_on_a_records_last_line_go_with_the_lines_above(tmp_path):
    def draw(canvas):
        write(canvas, ["Date", "01 Mar", "02 Mar", "", "", ""])
        write(canvas, ["Details", "Opening", "Card payment", "Quay Stores", "Transfer", "Rent"], 120)
        write(canvas, ["Amount", "100.00", "", "20.50", "", "13.00"], 300)

    (grid,) = grids(saved(tmp_path, draw))
    assert grid[2:] == [["02 Mar", "Card payment Quay Stores", "20.50"], ["", "Transfer Rent", "13.00"]]


def test_a_table_that_runs_on_without_its_header_keeps_its_columns(tmp_path):
    def credits_only(canvas):
        for x, texts in (
            (40, ["10 Mar", "11 Mar"]),
            (100, ["Refund", "Interest"]),
            (299, ["2.00", "1.00"]),
            (358, ["72.75", "73.75"]),
        ):
            write(canvas, texts, x)

    lines = markdown_of(blocks(saved(tmp_path, statement, credits_only), 2)).splitlines()
    assert lines[-3:-1] == [
        "| 09 Mar | Harbour dues | 13.00 |  | 70.75 |",
        "| 10 Mar | Refund |  | 2.00 | 72.75 |",
    ]


def test_the_lines_of_a_crooked_text_layer_stay_whole(tmp_path):
    ((block,),) = blocks(saved(tmp_path, lambda canvas: (canvas.rotate(3), write(canvas, PROSE))))
    assert block.text == " ".join(PROSE)


def test_every_kind_of_table_is_found_under_every_ruling(tmp_path):
    right = 0
    for index in range(24):
        pdf, table = table_page("test", index)
        (path := tmp_path / f"{index}.pdf").write_bytes(pdf)
        right += grids(path) == [table.grid()]
    assert right >= 23


def test_a_missing_rule_makes_a_spanning_cell(tmp_path):
    def draw(canvas):
        canvas.grid([40, 140, 340], [260, 220, 200])
        canvas.line(140, 240, 340, 240)
        canvas.line(240, 240, 240, 200)
        for x, y, text in [(45, 236, "Team"), (225, 246, "Shift"), (145, 226, "Start"), (245, 226, "End")]:
            canvas.drawString(x, y, text)
        write(canvas, ["Deck"], 45, 206)
        write(canvas, ["14:00"], 245, 206)

    ((block,),) = blocks(saved(tmp_path, draw))
    spans = {cell.text: (cell.row, cell.column, cell.rows, cell.columns) for cell in block.table.cells}
    assert (spans["Team"], spans["Shift"], spans["14:00"]) == ((0, 0, 2, 1), (0, 1, 1, 2), (2, 2, 1, 1))


def test_boxes_are_where_a_viewer_shows_them_on_a_rotated_page(tmp_path):
    document = pdfium.PdfDocument(path := saved(tmp_path, statement))
    upright = blocks(path)[0][0].box
    document[0].set_rotation(90)
    document.save(turned := tmp_path / "turned.pdf")
    ((block,),) = blocks(turned)
    expected = (SIZE[1] - upright.bottom, upright.left, SIZE[1] - upright.top, upright.right)
    assert block.table.grid() == UNWRAPPED
    assert (block.box.left, block.box.top, block.box.right, block.box.bottom) == pytest.approx(expected)


def test_a_report_becomes_markdown_with_its_running_header_once(tmp_path):
    def page(number, canvas):
        write(canvas, ["Harbour report"], y=285)
        write(canvas, [f"Page {number} of 2"], 200, 10)

    def first(canvas):
        page(1, canvas)
        write(canvas, PROSE, y=200)
        write(canvas, ["1. Close the quay", "2. Order timber"], y=130)
        write(canvas, ["• oak", "• elm"], 60, 102)
        canvas.setFont("Helvetica-Bold", 18)
        write(canvas, ["Minutes"], y=230)

    def second(canvas):
        page(2, canvas)
        for x, text in ((20, FOR), (220, AGAINST)):
            write(canvas, textwrap.wrap(text, 34), x, 200)
        canvas.setFont("Helvetica-Bold", 11)
        write(canvas, ["The ferry"], 20, 235)

    expected = [
        *("Harbour report", "# Minutes", " ".join(PROSE)),
        *("1. Close the quay\n2. Order timber\n   - oak\n   - elm", "## The ferry", FOR, f"{AGAINST}\n"),
    ]
    assert markdown_of(blocks(saved(tmp_path, first, second), 2)).split("\n\n") == expected


def test_a_number_that_happens_to_count_the_pages_is_not_a_running_header(tmp_path):
    pages = [
        lambda own, at=at: (write(own, [f"Invoice no 1{at}"], y=285), write(own, PROSE)) for at in range(2)
    ]
    text = markdown_of(blocks(saved(tmp_path, *pages), 2))
    assert "Invoice no 10" in text and "Invoice no 11" in text


def test_a_users_text_stays_text_in_markdown():
    pieces = [
        *(
            "|",
            "*",
            "**",
            "_",
            "__",
            "`",
            "```",
            "\\",
            "[a](b)",
            "![",
            "<b>",
            "<!--",
            "&amp;",
            "~~",
            "#",
            ">",
        ),
        *("-", "---", "+", "=", "1.", "2)", "a", "word", " ", " ", "[x]:", "$a$", ":-"),
    ]
    rng = random.Random(0)
    parser = MarkdownIt().enable(["table", "strikethrough"])
    for _ in range(300):
        lines = (" ".join("".join(rng.choices(pieces, k=rng.randint(1, 5))).split()) or "a" for _ in range(2))
        text = "\n".join(lines)
        flat = text.replace("\n", " ")
        table = Table((Cell(0, 0, "head"), Cell(1, 0, flat)))
        given = [
            Block("heading", flat, level=2),
            Block("paragraph", text),
            Block("item", text, level=1, marker="-"),
            Block("table", "", table=table),
        ]
        written = markdown_of([given])
        inline = {each.type for token in parser.parse(written) for each in token.children or ()}
        assert inline <= {"text", "hardbreak"}, written
        assert [block.text for block in blocks_in(written)] == [flat, flat, flat, f"head\n{flat}"], written


def test_no_letter_is_lost_or_doubled_however_words_and_rules_lie():
    rng = random.Random(0)
    texts = ["a", "Total", "12.50", "•", "-", "1.", "$", "the", "word-", "(3)", "....", "Table 1", "x:", "0"]
    for _ in range(100):
        words = set()
        for text in rng.choices(texts, k=rng.choice([1, 3, 10, 40, 90])):
            size = rng.choice([10, 10, 10, 6, 18])
            x = rng.choice([40, 120, 200, 400 * rng.random()])
            y = 12 * rng.randrange(15) + rng.choice([0, 0, 3])
            words.add(Word(x, y, x + 5 * len(text), y + size, text, size, rng.random() < 0.2))
        rules = [Box(30, 24 * row, 400, 24 * row) for row in range(8)] + [
            Box(x, 0, x, 170) for x in (30, 110, 190, 400)
        ]
        ordered = tuple(sorted(words, key=repr))
        found = blocks_of(PageContent(ordered, tuple(rng.sample(rules, rng.randrange(13))), 450, 300), "both")
        kept = "".join(
            "".join(map("".join, each.table.grid())) if each.table else each.marker + each.text
            for each in found
        )
        assert Counter(filter(str.isalnum, kept)) == Counter(
            filter(str.isalnum, "".join(word.text for word in words))
        )


def test_a_line_whose_figures_differ_between_pages_stays_on_its_page(tmp_path):
    def slip(name, pay):
        return lambda canvas: (
            write(canvas, [f"Paid to {name}", *PROSE]),
            write(canvas, [f"Net pay {pay}"], y=15),
        )

    path = saved(tmp_path, slip("Ann", "2,000.00"), slip("Bob", "2,000.00"), slip("Cy", "1,500.00"))
    said = re.findall(r"Paid to \w+|Net pay \S+", markdown_of(blocks(path, 3)))
    assert [each.split()[-1] for each in said] == ["Ann", "2,000.00", "Bob", "2,000.00", "Cy", "1,500.00"]


def test_a_last_row_alone_on_its_page_keeps_its_column(tmp_path):
    def last_row(canvas):
        write(canvas, ["12 Mar"], 40)
        write(canvas, ["Salary"], 100)
        canvas.drawRightString(320, 250, "9.00")
        canvas.drawRightString(385, 250, "79.75")

    text = markdown_of(blocks(saved(tmp_path, statement, last_row), 2))
    assert text.endswith("| 70.75 |\n| 12 Mar | Salary |  | 9.00 | 79.75 |\n")


def test_an_exponent_that_is_nearly_full_size_is_not_more_digits(tmp_path):
    def power(canvas):
        text = canvas.beginText(40, 250)
        text.textOut("We counted 10")
        text.setFont("Helvetica", 9)
        text.setRise(4)
        text.textOut("6")
        canvas.drawText(text)

    assert embedded.text(Page(saved(tmp_path, power), 1)).text == "We counted 10⁶"
