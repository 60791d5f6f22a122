"""The text is what the page shows, no more and no less."""

import pypdfium2 as pdfium
import pytest

from proctor.apps.documents import Page
from proctor.apps.documents.page.languages import wrong_language
from proctor.apps.documents.readers import embedded
from proctor.apps.documents.readers.text_accuracy import normalise
from tests.apps.documents.drawing import PROSE, picture_of, saved, write


def white(canvas):
    canvas.setFillGray(1)
    canvas.drawString(40, 100, "secret")


def white_over_other_text(canvas):
    canvas.setFillGray(1)
    canvas.drawString(42, 250, "secret")


def same_as_its_background(canvas):
    canvas.setFillColorRGB(0.1, 0.2, 0.6)
    canvas.rect(30, 90, 200, 30, stroke=0, fill=1)
    canvas.drawString(40, 100, "secret")


def blacked_out(canvas):
    canvas.drawString(40, 100, "secret")
    canvas.rect(38, 95, 60, 16, stroke=0, fill=1)


def transparent(canvas):
    canvas.setFillAlpha(0)
    canvas.drawString(40, 100, "secret")


def clipped(canvas):
    path = canvas.beginPath()
    path.rect(300, 10, 5, 5)
    canvas.clipPath(path, stroke=0)
    canvas.drawString(40, 100, "secret")


def tiny(canvas):
    canvas.setFontSize(0.5)
    canvas.drawString(40, 100, "secret")


def invisible(canvas):
    canvas.drawString(40, 100, "secret", mode=3)


def off_the_page(canvas):
    canvas.drawString(40, -50, "secret")
    canvas.drawString(-200, 100, "secret")


def printed_twice(canvas):
    write(canvas, PROSE, 40.4)


def hidden_field(canvas):
    canvas.acroForm.textfield(name="a", value="secret", x=40, y=100, annotationFlags="hidden")
    canvas.acroForm.textfield(name="b", value="secret", x=40, y=40, annotationFlags="noview")


def words_of(path, read=embedded.text):
    return normalise(read(Page(path, 1)).text).split()


@pytest.mark.parametrize(
    "hide",
    [
        *(white, white_over_other_text, same_as_its_background, blacked_out, transparent, clipped),
        *(tiny, invisible, off_the_page, printed_twice, hidden_field),
    ],
)
def test_text_that_the_page_does_not_show_is_left_out(tmp_path, hide):
    path = saved(tmp_path, lambda canvas: (write(canvas, PROSE), hide(canvas)))
    assert words_of(path) == words_of(path, embedded.layout) == " ".join(PROSE).split()


def test_a_correction_replaces_what_it_covers(tmp_path):
    def draw(canvas):
        canvas.drawString(40, 100, "Pay 9,000 now")
        canvas.setFillGray(1)
        canvas.rect(61, 95, 29, 16, stroke=0, fill=1)
        canvas.setFillGray(0)
        canvas.drawString(62, 100, "1,250")

    assert words_of(saved(tmp_path, draw), embedded.layout) == ["Pay", "1,250", "now"]


def test_light_text_on_a_dark_band_and_text_under_a_highlight_or_watermark_stay(tmp_path):
    def draw(canvas):
        write(canvas, PROSE)
        canvas.rect(30, 90, 200, 30, stroke=0, fill=1)
        canvas.setFillGray(1)
        canvas.drawString(40, 100, "Light words")
        canvas.setFillColorRGB(1, 1, 0, 0.4)
        canvas.rect(30, 230, 300, 35, stroke=0, fill=1)
        canvas.setFillGray(0.5, 0.3)
        canvas.setFontSize(50)
        canvas.rotate(30)
        canvas.drawString(150, 100, "DRAFT")

    expected = [*" ".join(PROSE).split(), "Light", "words", "DRAFT"]
    assert words_of(saved(tmp_path, draw), embedded.layout) == expected


def test_a_forms_values_and_ticks_stand_beside_their_labels(tmp_path):
    def draw(canvas):
        form = canvas.acroForm
        for row, label in enumerate(("Name:", "Code:", "Member:", "Junior:", "Town:")):
            canvas.drawString(40, 800 - 30 * row, label)
        form.textfield(name="name", value="Robin Example", x=120, y=794, height=20)
        form.textfield(name="code", value="AB12", x=120, y=764, height=20, maxlen=4, fieldFlags="comb")
        form.checkbox(name="member", checked=True, x=120, y=737, size=12)
        form.checkbox(name="junior", x=120, y=707, size=12)
        form.choice(name="town", value="Eastby", options=["Westby", "Eastby"], x=120, y=674, height=20)

    path = saved(tmp_path, draw, size=(595, 842))
    before = path.read_bytes()
    expected = "Name: Robin Example Code: AB12 Member: ☒ Junior: ☐ Town: Eastby"
    assert " ".join(words_of(path)) == expected
    assert path.read_bytes() == before


def test_a_typed_annotation_is_read_and_a_comment_that_is_closed_is_not(tmp_path):
    def draw(canvas):
        write(canvas, PROSE)
        canvas.freeTextAnnotation("Approved today", "/Helv 11 Tf 0 g", Rect=(40, 100, 200, 120))
        canvas.textAnnotation("secret", Rect=(300, 40, 320, 60))

    words = words_of(saved(tmp_path, draw), embedded.layout)
    assert words == [*" ".join(PROSE).split(), "Approved", "today"]


def written_by_hand(path, catalog, page, content, *more):
    """Write a PDF whose page inherits its A4 size. The further objects are numbered from 5."""
    font = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R {catalog.replace('FONT', font)}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 595 842]>>",
        f"<</Type/Page/Parent 2 0 R/Contents 4 0 R {page.replace('FONT', font)}>>",
        f"<</Length {len(content)}>>stream\n{content}\nendstream",
        *more,
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    path.write_text(f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF")
    return path


def test_a_layer_that_is_switched_off_is_left_out(tmp_path):
    path = written_by_hand(
        tmp_path / "layers.pdf",
        "/OCProperties<</OCGs[5 0 R]/D<</OFF[5 0 R]>>>>",
        "/Resources<<FONT/Properties<</L 5 0 R>>>>",
        "BT /F 11 Tf 40 700 Td (Question) Tj ET /OC /L BDC BT /F 11 Tf 40 600 Td (secret) Tj ET EMC",
        "<</Type/OCG/Name(Answers)>>",
    )
    assert words_of(path) == ["Question"]


@pytest.mark.parametrize("needs_appearances", ["true", "false"])
def test_a_field_without_an_appearance_is_read_at_the_very_top_of_the_page(tmp_path, needs_appearances):
    path = written_by_hand(
        tmp_path / "form.pdf",
        f"/AcroForm<</Fields[5 0 R]/NeedAppearances {needs_appearances}/DR<<FONT>>/DA(/F 11 Tf 0 g)>>",
        "/Resources<<FONT>>/Annots[5 0 R]",
        "BT /F 11 Tf 40 815 Td (Name:) Tj ET",
        "<</Type/Annot/Subtype/Widget/FT/Tx/T(name)/V(Robin Example)/F 4/Rect[100 810 300 828]>>",
    )
    assert words_of(path) == ["Name:", "Robin", "Example"]


def test_a_pasted_sentence_is_read_in_its_place(tmp_path):
    sentence = "The ferry will not sail on Sunday."

    def draw(canvas):
        write(canvas, PROSE[:2])
        picture = picture_of(lambda own: own.drawString(4, 6, sentence), (200, 20))
        canvas.drawImage(picture, 36, 200, 200, 20)
        write(canvas, PROSE[2:], y=180)

    assert (
        words_of(saved(tmp_path, draw), embedded.layout)
        == " ".join([*PROSE[:2], sentence, *PROSE[2:]]).split()
    )


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_a_cropped_and_rotated_page_gives_the_words_inside_the_crop(tmp_path, rotation):
    document = pdfium.PdfDocument(
        saved(tmp_path, lambda own: (write(own, PROSE), write(own, ["secret"], y=20)))
    )
    document[0].set_rotation(rotation)
    document[0].set_cropbox(20, 100, 400, 290)
    document.save(path := tmp_path / "turned.pdf")
    assert words_of(path, embedded.layout) == " ".join(PROSE).split()


@pytest.mark.parametrize(
    ("broken", "whole"),
    [
        ("a not-for-\nprofit body", "a not-for-profit body"),
        ("well-\nknown, long-\nterm, self-\nemployed", "well-known, long-term, self-employed"),
        ("garden-\nclub@example.org", "garden-club@example.org"),
        ("Anglo-\nSaxon COVID-\n19 1990-\n1995 e-\nmail", "Anglo-Saxon COVID-19 1990-1995 e-mail"),
        (
            "re-\npairs, under-\nstand, organi-\nsation, hetero-\nscedastic",
            "repairs, understand, organisation, heteroscedastic",
        ),
        ("pre-\nand post-war", "pre- and post-war"),
        ("the thou-\nsand", "the thousand"),
        ("soft\xad\nly", "softly"),
        ("Debit 12.50-\n13 March", "Debit 12.50-\n13 March"),
        ("die Haus-\ntür ist nicht mit der Tür", "die Haustür ist nicht mit der Tür"),
        ("co-\noperate, as we co-operate", "co-operate, as we co-operate"),
    ],
)
def test_a_hyphen_at_the_end_of_a_line_stays_if_it_is_the_words_own(broken, whole):
    assert normalise(broken) == whole


def test_text_in_another_language_than_the_ocrs_is_noticed():
    german = "Der Ausschuss hat die Rechnung fiir das Jahr geprtift und wird sie mit dem Hafen besprechen."
    assert "--language deu" in wrong_language(german, "eng")
    assert wrong_language(german, "deu+eng") is wrong_language(" ".join(PROSE), "eng") is None
