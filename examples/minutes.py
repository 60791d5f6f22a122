"""`python examples/minutes.py` writes minutes.pdf: a plain page, interleaved columns and a crooked scan.

`by_position` is a strategy to plug in.
"""

import io
import textwrap

NOTICE = (
    "The harbour committee met on 4 March. It approved the accounts for the winter quarter, and agreed to "
    "repair the north quay before the summer. The work will cost about 18,000 and take six weeks."
)
FOR = (
    "Those in favour of a second ferry said that the queue at the slip now reaches the village on most "
    "Saturdays, and that visitors who are turned away seldom come back in the same year."
)
AGAINST = (
    "Those against it answered that the channel is too narrow for two boats at low water, and that the "
    "money would be better spent on dredging and on a larger car park behind the chapel."
)
LETTER = (
    "Dear members, I have inspected the north quay as you asked. Eleven of the timber piles are rotten "
    "below the waterline, and the ladder at the far end has come loose. No crane should stand there until "
    "the piles have been replaced. My full report will follow by the end of the month."
)


def by_position(page):
    """Give the lines from top to bottom, with no regard to columns."""
    import pypdfium2

    text = pypdfium2.PdfDocument(page.path, page.password or None)[page.number - 1].get_textpage()
    boxes = [text.get_rect(index) for index in range(text.count_rects())]
    return "\n".join(text.get_text_bounded(*box) for box in sorted(boxes, key=lambda box: -box[3]))


def write(target, pages):
    """A page is a picture, or columns of text, which are drawn a row at a time."""
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(target, (595, 842), invariant=1)
    for page in pages:
        if isinstance(page, list):
            columns = [textwrap.wrap(text, 76 // len(page)) for text in page]
            for row in range(max(map(len, columns))):
                for place, lines in enumerate(columns):
                    canvas.drawString(60 + 250 * place, 770 - 16 * row, "".join(lines[row : row + 1]))
        else:
            canvas.drawImage(ImageReader(page), 0, 0, 595, 842)
        canvas.showPage()
    canvas.save()


if __name__ == "__main__":
    import pypdfium2

    write(letter := io.BytesIO(), [[LETTER]])
    picture = pypdfium2.PdfDocument(letter.getvalue())[0].render(2.5, grayscale=True).to_pil()
    write(
        "minutes.pdf",
        [[NOTICE], [FOR, AGAINST], picture.rotate(4, 2, fillcolor=255).quantize(4).convert("L")],
    )
