"""Writes the everyday files' kinds as other programs make them, and damaged ones.

Usage: other_producers.py FOLDER [GROUP...]. A sample's `words` must arrive in their order.
One that starts with `!` must not arrive, and one that starts with `error: ` is what the refusal must say.
"""

import datetime
import io
import sys
import tempfile
import zipfile
from email.message import EmailMessage
from pathlib import Path

import docx
import everyday
import openpyxl
import pillow_heif
from everyday import OFFICE, PDF, Sample, encoded, page, picture, run, saved, scan, speech
from odf import draw, opendocument, style, table, text
from PIL import Image
from pypdf import PdfWriter
from reportlab.lib.utils import ImageReader

DOCX = OFFICE + "wordprocessingml.document"
OPEN = "application/vnd.oasis.opendocument."
LINES = ["Washer error 3092", "Check the drain pump", "Then press start again"]
SAID, HEARD = "The computer in my office does not start today", ["computer", "office"]


def joined(*pdfs, rotate=0, password=None):
    writer = PdfWriter()
    for pdf in pdfs:
        writer.append(io.BytesIO(pdf))
    writer.pages[-1].rotate(rotate)
    if password:
        writer.encrypt(password, algorithm="AES-256")
    return saved(writer.write)


def choices():
    canvas = page("Delivery")
    for row, (value, label) in enumerate([("post", "By post"), ("courier", "By courier")]):
        canvas.acroForm.radio(name="delivery", value=value, selected=row == 1, x=60, y=730 - 40 * row, size=14)
        canvas.drawString(80, 733 - 40 * row, label)
    for row, label in enumerate(["Gift wrap", "Newsletter"]):
        canvas.acroForm.checkbox(name=f"box{row}", checked=row == 0, x=60, y=630 - 40 * row, size=14)
        canvas.drawString(80, 633 - 40 * row, label)
    answer = "It rattles " * 40 + "until the very end"
    canvas.acroForm.textfield(name="fault", value=answer, maxlen=999, x=60, y=500, width=90, height=20)
    canvas.acroForm.textfield(name="pin", value="s3cret", fieldFlags="password", x=60, y=450, width=90, height=20)
    return canvas.getpdfdata()


RIGHT_TO_LEFT = [
    "رقم الطلب هو AB-5521 وسيصل يوم 15 مارس من شركة DHL Express قريبا",
    "السلام عليكم، لا يمكن دفع 250.75 ريال (نقدا) في الإمارات.",
    "ההזמנה מספר 20481 של iPhone הגיעה אתמול",
    "החבילה הגיעה אתמול בבוקר, תודה רבה.",
]
QUOTING = "Please send الطرد الكبير to the depot"


def printed_by_a_browser():
    paragraphs = "".join(f"<p dir=rtl>{line}" for line in RIGHT_TO_LEFT)
    with tempfile.TemporaryDirectory() as folder:
        source, pdf = Path(folder, "page.html"), Path(folder, "page.pdf")
        source.write_text(f"<meta charset=utf-8><body style='font-family: DejaVu Sans'>{paragraphs}<p>{QUOTING}")
        options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={folder}"]
        run("chromium", *options, f"--print-to-pdf={pdf}", source)
        return pdf.read_bytes()


def hebrew(shaped):
    pdf = everyday.embedding_page()
    pdf.set_text_shaping(shaped)
    pdf.cell(0, text=RIGHT_TO_LEFT[2] if shaped else "שלום לכם חברים")
    return bytes(pdf.output())


def overprinted():
    canvas = page("Invoice")
    for x, word in [(60, "Total"), (92, "1100"), (124, "due")]:
        for right, up in [(0, 0), (0.3, 0), (0, 0.3), (0.3, 0.3)]:
            canvas.drawString(x + right, 700 + up, word)
    return canvas.getpdfdata()


def questions():
    canvas = page("Tick [x] where it applies")
    for row, (question, answer) in enumerate([("Allergies", ""), ("Smoker?", "No"), ("Diabetic?", "Yes")]):
        canvas.drawString(50, 705 - 40 * row, question)
        canvas.acroForm.textfield(name=f"f{row}", value=answer, x=200, y=700 - 40 * row, height=20)
    canvas.acroForm.choice(name="land", value="7", options=[("Germany", "7"), ("France", "8")], x=200, y=500)
    for row, value in enumerate("AB"):
        canvas.acroForm.radio(name="r", value=value, selected=row == 0, x=50, y=400 - 40 * row)
    return canvas.getpdfdata()


def with_receipt():
    canvas = page("Claim 2024-1250 is NOT APPROVED")
    canvas.drawImage(ImageReader(picture("Taxi receipt", "12.50", "APPROVED")), 50, 400, 480, 154)
    return canvas.getpdfdata()


def last_page_cut():
    canvas = page("The first page")
    canvas.showPage()
    canvas.drawString(50, 700, "The second page")
    whole = canvas.getpdfdata()
    return whole[: whole.rfind(b"endobj", 0, whole.rfind(b"endstream"))]


def pdfs():
    typed = page("The order was typed").getpdfdata()
    ticked = ['courier, beside "By courier"', 'beside "Gift wrap"', '!beside "By post"', '!beside "Newsletter"']
    return [
        Sample("mixed.pdf", PDF, joined(typed, scan(*LINES), typed), ["was typed", *LINES, "was typed"]),
        Sample("upside-down-scan.pdf", PDF, joined(scan(*LINES), rotate=180), LINES),
        Sample("choices.pdf", PDF, choices(), [*ticked, "until the very end", "!s3cret"]),
        Sample("printed.pdf", PDF, printed_by_a_browser(), [*RIGHT_TO_LEFT, QUOTING]),
        Sample("hebrew.pdf", PDF, hebrew(True), [RIGHT_TO_LEFT[2]]),
        Sample("unshaped.pdf", PDF, hebrew(False), ["שלום לכם חברים"]),
        Sample("overprinted.pdf", PDF, overprinted(), ["Invoice Total 1100 due"]),
        Sample("questions.pdf", PDF, questions(), ["Tick [x]", 'No, beside "Smoker?"', 'Yes, beside "Diab', "Germany"]),
        Sample("receipt.pdf", PDF, with_receipt(), ["NOT APPROVED", "Taxi receipt 12.50 APPROVED"]),
        Sample("last-page-cut.pdf", PDF, last_page_cut(), ["error: truncated"]),
        Sample("secret.pdf", PDF, joined(typed, password="secret"), ["error: needs a password"]),
        Sample("cut.pdf", PDF, typed[:200], ["error: cannot read the PDF"]),
    ]


def table_of(*rows):
    grid = table.Table(name="Stock")
    for values in rows:
        grid.addElement(row := table.TableRow())
        for value in values:
            row.addElement(cell := table.TableCell())
            cell.addElement(text.P(text=value))
        row.addElement(table.TableCell(numbercolumnsrepeated=16_000))
    grid.addElement(empty := table.TableRow(numberrowsrepeated=1_000_000))
    empty.addElement(table.TableCell(numbercolumnsrepeated=16_000))
    return grid


def open_documents():
    rows = [["Item", "Count"], ["Hose | long", "12"]]
    grid = ["| Item | Count |", "| --- | --- |", "| Hose \\| long | 12 |"]
    letter = opendocument.OpenDocumentText()
    for element in [text.H(outlinelevel=1, text="Complaint"), table_of(*rows), text.P(text="Kind regards")]:
        letter.text.addElement(element)
    book = opendocument.OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(table_of(*rows))
    deck = opendocument.OpenDocumentPresentation()
    deck.masterstyles.addElement(master := style.MasterPage(name="plain", pagelayoutname="plain"))
    deck.presentation.addElement(slide := draw.Page(masterpagename=master))
    slide.addElement(frame := draw.Frame())
    frame.addElement(box := draw.TextBox())
    box.addElement(text.P(text="Open the second depot"))
    return [
        Sample("letter.odt", OPEN + "text", saved(letter.write), ["# Complaint", *grid, "Kind regards"]),
        Sample("stock.ods", OPEN + "spreadsheet", saved(book.write), ["## Stock", *grid]),
        Sample("plan.odp", OPEN + "presentation", saved(deck.write), ["## Slide 1", "second depot"]),
    ]


def with_entry(archive, name, content):
    buffer = io.BytesIO(archive)
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as package:
        package.writestr(name, content)
    return buffer.getvalue()


def clauses():
    document, numbers = opendocument.OpenDocumentText(), text.ListStyle(name="numbers")
    numbers.addElement(text.ListLevelStyleNumber(level=1, numformat="1"))
    document.automaticstyles.addElement(numbers)
    document.text.addElement(items := text.List(stylename="numbers"))
    for clause in ["Pay", "Deliver"]:
        items.addElement(item := text.ListItem())
        item.addElement(text.P(text=clause))
    document.text.addElement(line := text.P(text="10"))
    spans = [("6", " for ", {"textposition": "super 58%"}), ("50", "40", {"textlinethroughstyle": "solid"})]
    for marked, plain, properties in spans:
        document.automaticstyles.addElement(look := style.Style(name=f"s{marked}", family="text"))
        look.addElement(style.TextProperties(**properties))
        line.addElement(text.Span(stylename=look, text=marked))
        line.addText(plain)
    return saved(document.write)


def office():
    pasted, marks, letter = docx.Document(), docx.Document(), everyday.letter()
    pasted.add_picture(io.BytesIO(encoded(picture(*LINES), "PNG")))
    marks.add_paragraph(r"user_name is 2 * 3 <b> in C:\temp")
    book = openpyxl.Workbook()
    for row in [["Item", "Count"], ["Hose", 12]]:
        book.worksheets[0].append(row)
    book.worksheets[0].append([datetime.time(13, 30), datetime.timedelta(hours=30), 501, "2 * 3"])
    book.worksheets[0]["C3"].number_format = "00000"
    address = marks.add_paragraph()
    address.add_run("ann").bold = True
    address.add_run("@example.com")
    cells = ["| Hose | 12 |", "| 13:30:00 | 30:00:00 | 00501 | 2 * 3 |"]
    bomb = with_entry(letter, "word/padding.bin", bytes(300 << 20))
    return [
        Sample("pasted.docx", DOCX, saved(pasted.save), LINES),
        Sample("marks.docx", DOCX, saved(marks.save), [r"user_name is 2 * 3 <b> in C:\temp ann@example.com"]),
        Sample("renamed.doc", "application/msword", letter, ["without its hinges", "| Order | WD-5521 |"]),
        Sample("macros.xlsm", "application/vnd.ms-excel.sheet.macroEnabled.12", saved(book.save), cells),
        Sample("letter.doc", "application/msword", rb"{\rtf1\ansi Hello}", ["Hello"]),
        Sample("clauses.odt", OPEN + "text", clauses(), ["1. Pay 2. Deliver", "10<sup>6</sup> for ~~50~~40"]),
        Sample("export.xls", "application/vnd.ms-excel", b"item,count\nhose,12\n", ["hose,12"]),
        Sample("cut.docx", DOCX, letter[: len(letter) // 2], ["error: truncated or damaged"]),
        Sample("bomb.docx", DOCX, bomb, ["error: limits.unpacked"]),
    ]


def mails():
    inner, outer = EmailMessage(), EmailMessage()
    inner["Subject"] = "Größe"
    inner.set_content("<p>Die Tür <b>klemmt</b></p><style>p {}</style>", subtype="html", charset="iso-8859-1")
    outer["From"], outer["Subject"] = "Shop <shop@example.com>", "Fwd"
    outer.set_content("See below.")
    outer.add_attachment(inner)
    outer.add_attachment(everyday.letter(), maintype="application", subtype="octet-stream", filename="letter.docx")
    outer.add_attachment(b"\0\1\2", maintype="application", subtype="x-cad", filename="part.cad")
    order = EmailMessage()
    order["Subject"] = "Order"
    order.set_content("<table><tr><td>Item<td>Count<td>Price<tr><td>Nut<td><td>5</table>", subtype="html")
    order.add_attachment("Müller".encode("utf-16"), maintype="text", subtype="plain")
    order.add_attachment("Müller".encode("cp1252"), maintype="text", subtype="csv")
    words = ["From: Shop <shop@example.com>", "See below.", "Subject: Größe", "Die Tür", "klemmt", "!<p>", "!p {}"]
    return [
        Sample("forward.eml", "message/rfc822", outer.as_bytes(), [*words, "its hinges", "x-cad) was not read"]),
        Sample("order.eml", "message/rfc822", order.as_bytes(), ["Nut | | 5", "Müller", "csv) was not read"]),
        Sample("not-mail.eml", "message/rfc822", b"\0\1\2", ["error: cannot read the e-mail"]),
    ]


def tiff(image, **options):
    return saved(lambda buffer: image.save(buffer, "TIFF", **options))


def pictures():
    pillow_heif.register_heif_opener()
    label, second = picture(*LINES), picture("The second page is here")
    line, turned = picture(LINES[0]), Image.Exif()
    turned[0x0112] = 6
    portrait = saved(lambda it: label.rotate(90, expand=True).convert("RGB").save(it, "HEIF", exif=turned.tobytes()))
    black = label.convert("1", dither=None)
    fax = black.resize((label.width, label.height // 2))
    tiffs = {
        "group4": tiff(black, compression="group4"),
        "group3": tiff(black, compression="group3"),
        "reversed-bits": tiff(black, compression="group4", tiffinfo={266: 2}),
        "fax": tiff(fax, compression="group4", dpi=(204, 98)),
        "palette": tiff(label.convert("P")),
        "jpeg": tiff(label.convert("YCbCr"), compression="jpeg"),
        "cmyk": tiff(label.convert("CMYK"), compression="tiff_adobe_deflate"),
        "big": tiff(label, big_tiff=True),
    }
    pages = tiff(label, save_all=True, append_images=[second], compression="tiff_lzw")
    many = tiff(label, save_all=True, append_images=[Image.new("1", (8, 8))] * 50)
    heic = encoded(label, "HEIF")
    return [
        *(Sample(f"{name}.tiff", "image/tiff", content, LINES) for name, content in tiffs.items()),
        *(
            Sample(f"{name}-{angle}.png", "image/png", encoded(image.rotate(angle, expand=True), "PNG"), words)
            for name, image, words in [("label", label, LINES), ("line", line, LINES[:1])]
            for angle in [90, 180, 270]
        ),
        Sample("pages.tiff", "image/x-tiff", pages, ["Page 1:", *LINES, "Page 2:", "second page"]),
        Sample("portrait.heic", "image/heif", portrait, LINES),
        Sample("colour.bmp", "image/x-ms-bmp", encoded(label, "BMP"), LINES),
        Sample("many.tiff", "image/tiff", many, ["error: limits.pages"]),
        Sample("cut.tiff", "image/tiff", tiff(label)[:9000], ["error: cannot decode the image"]),
        Sample("cut.heic", "image/heic", heic[: len(heic) * 2 // 3], ["error: cannot decode the image"]),
    ]


def playlist():
    """A playlist that names a clip on this machine, which ffmpeg would open if it chose the format itself."""
    clip = Path(sys.argv[1], "private.wav").resolve()
    run("espeak-ng", "-w", clip, SAID)
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{clip}\n#EXT-X-ENDLIST\n".encode()


def recordings():
    gsm = speech(SAID, "wav", "-ar", "8000", "-c:a", "libgsm_ms")
    film = ["-f", "lavfi", "-i", "color=gray:s=64x64:r=5", "-shortest", "-c:v", "mpeg4", "-c:a"]
    clips = [
        ("raw.ulaw", "audio/basic", speech(SAID, "mulaw", "-ar", "8000")),
        ("sun.au", "audio/basic", speech(SAID, "au", "-ar", "8000", "-c:a", "pcm_mulaw")),
        ("linear.au", "audio/basic", speech(SAID, "au")),
        ("stereo.l16", 'audio/L16; channels=2; rate="44100"', speech(SAID, "s16be", "-ar", "44100", "-ac", "2")),
        ("little.l16", "audio/L16;codec=pcm;rate=24000", speech(SAID, "s16le", "-ar", "24000")),
        ("lossless.caf", "audio/x-caf", speech(SAID, "caf", "-c:a", "alac")),
        ("ima4.caf", "audio/x-caf", speech(SAID, "caf", "-c:a", "adpcm_ima_qt")),
        ("memo.aiff", "audio/x-aiff", speech(SAID, "aiff")),
        ("camera.mov", "video/quicktime", speech(SAID, "mov", *film, "pcm_s16le")),
        ("ac3.mov", "video/quicktime", speech(SAID, "mov", *film, "ac3")),
    ]
    return [
        *(Sample(*clip, HEARD) for clip in clips),
        Sample("no-rate.l16", "audio/L16", bytes(3200), ["error: must state its rate"]),
        Sample("cut-gsm.wav", "audio/wav", gsm[: len(gsm) // 2], ["error: truncated"]),
        Sample("playlist.amr", "audio/amr", playlist(), ["error: cannot decode the audio"]),
    ]


if __name__ == "__main__":
    everyday.write({"documents": [pdfs, open_documents, office, mails], "pictures": [pictures], "sound": [recordings]})
