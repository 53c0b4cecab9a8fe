"""Writes everyday files, with the words that must reach a text-only agent.

Usage: everyday.py FOLDER [GROUP...]. It needs ffmpeg, espeak-ng and the DejaVu fonts.

FOLDER/expected.json lists each `file`, its `media_type`, and the `words` that must arrive: each entry, whatever its
letter case and line breaks. `send_as` is the part's field: `raw`, or `url` for a `data:` URL of the file.
"""

import io
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from email.message import EmailMessage
from pathlib import Path
from typing import Any, NamedTuple

import docx
import openpyxl
import pillow_heif
import pptx
from fpdf import FPDF
from PIL import Image, ImageDraw, ImageFont
from pypdf import PdfWriter
from pypdf.constants import UserAccessPermissions
from pypdf.generic import ArrayObject, NameObject, NumberObject, StreamObject
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfgen.canvas import Canvas

PDF = "application/pdf"
FONT = "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf"
OFFICE = "application/vnd.openxmlformats-officedocument."


class Sample(NamedTuple):
    file: str
    media_type: str
    content: bytes
    words: list[str]
    send_as: str = "raw"


def run(*command: str | Path) -> bytes:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def saved(save: Callable[[io.BytesIO], object]) -> bytes:
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def picture(*lines: str) -> Image.Image:
    image = Image.new("L", (1000, 110 + 70 * len(lines)), "white")
    font = ImageFont.truetype(FONT, 40)
    ImageDraw.Draw(image).multiline_text((60, 60), "\n".join(lines), font=font, spacing=28)
    return image


def encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    return saved(lambda buffer: image.convert("RGB").save(buffer, kind, **options))


def speech(words: str, container: str, *options: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, clip = Path(folder, "source.wav"), Path(folder, "clip")
        run("espeak-ng", "-v", "en-us", "-s", "140", "-w", source, words)
        run("ffmpeg", "-v", "error", "-i", source, *options, "-f", container, clip)
        return clip.read_bytes()


def page(*lines: str, font: str = "Helvetica") -> Canvas:
    canvas = Canvas(io.BytesIO(), invariant=True)
    canvas.setFont(font, 12)
    for row, line in enumerate(lines):
        canvas.drawString(60, 780 - 40 * row, line)
    return canvas


def embedding_page() -> FPDF:
    pdf = FPDF(unit="pt")
    pdf.add_page()
    pdf.add_font("sans", fname=FONT)
    pdf.set_font("sans", size=12)
    return pdf


def form() -> bytes:
    """The answers are in the fields, not in the page's content."""
    canvas = page("Product:", "Fault:")
    canvas.acroForm.textfield(name="product", value="Copper kettle", x=130, y=770, width=250, height=24)
    canvas.acroForm.textfield(name="fault", value="The lid will not close", x=130, y=730, width=250, height=24)
    return canvas.getpdfdata()


def chinese(line: str) -> bytes:
    """The font is not embedded, and names the predefined CMap UniGB-UCS2-H."""
    registerFont(UnicodeCIDFont("STSong-Light"))
    return page(line, font="STSong-Light").getpdfdata()


def arabic(line: str) -> bytes:
    """As usual, the glyphs are stored from left to right: the last letter first."""
    pdf = embedding_page()
    pdf.set_text_shaping(True, direction="rtl", script="arab", language="ara")
    pdf.cell(0, text=line, align="R")
    return bytes(pdf.output())


def glyph_by_glyph(line: str) -> bytes:
    """As in Google Docs' exports, each glyph has a position of its own, and the font's default width is 0."""
    pdf = embedding_page()
    for index, letter in enumerate(line):
        pdf.text(60 + pdf.get_string_width(line[:index]), 60, letter)
    return re.sub(rb"/DW \d+", lambda found: b"/DW 0".ljust(len(found[0])), bytes(pdf.output()))


def scan(*lines: str, stamp: str = "") -> bytes:
    """A page that is one picture. The `stamp` is real text, as a scanner's software adds."""
    sheet = Image.new("L", (1240, 1754), "white")
    sheet.paste(picture(*lines), (80, 120))
    canvas = page()
    canvas.drawImage(ImageReader(sheet), 0, 0, 595, 842)
    if stamp:
        canvas.setFont("Helvetica", 7)
        canvas.drawString(480, 20, stamp)
    return canvas.getpdfdata()


def unmapped_glyph(*lines: str) -> bytes:
    """Two marks are in a symbol font with its own encoding, whose ToUnicode map has the tick but not the star."""
    canvas = page(*lines)
    canvas.setFont("ZapfDingbats", 12)
    canvas.drawString(200, 780, "✓★")
    writer = PdfWriter(io.BytesIO(canvas.getpdfdata()))
    table = StreamObject()
    table.set_data(
        b"/CIDInit /ProcSet findresource begin\n12 dict begin\nbegincmap\n/CMapName /Tick def\n/CMapType 2 def\n"
        b"1 begincodespacerange\n<00> <FF>\nendcodespacerange\n1 beginbfchar\n<33> <2713>\nendbfchar\n"
        b"endcmap\nCMapName currentdict /CMap defineresource pop\nend\nend"
    )
    resources: Any = writer.pages[0]["/Resources"]
    fonts = [font.get_object() for font in resources["/Font"].values()]
    [marks] = [font for font in fonts if font["/BaseFont"] == "/ZapfDingbats"]
    entries = {
        "/BaseFont": NameObject("/Dingbats"),
        "/FirstChar": NumberObject(0x33),
        "/LastChar": NumberObject(0x48),
        "/Widths": ArrayObject(NumberObject(800) for _ in range(0x33, 0x49)),
        "/ToUnicode": writer._add_object(table),
    }
    marks.update({NameObject(key): value for key, value in entries.items()})
    return saved(writer.write)


def print_locked(line: str) -> bytes:
    """It opens with no password. Its encryption dictionary stands in the trailer itself, as MuPDF writes it."""
    writer = PdfWriter(io.BytesIO(page(line).getpdfdata()))
    printing = UserAccessPermissions.PRINT | UserAccessPermissions.PRINT_TO_REPRESENTATION
    writer.encrypt("", "owner", permissions_flag=UserAccessPermissions.all() & ~printing, algorithm="AES-128")
    pdf = saved(writer.write)
    [(reference, number)] = re.findall(rb"/Encrypt ((\d+) 0 R)", pdf)
    [dictionary] = re.findall(rb"\n%b 0 obj\n(.*?)\nendobj" % number, pdf, re.DOTALL)
    return pdf.replace(b"/Encrypt " + reference, b"/Encrypt " + dictionary)


def short_xref(line: str) -> bytes:
    """Each cross-reference line has 19 bytes in place of 20, which viewers accept."""
    return re.sub(rb"(\d{10} \d{5} [nf]) \n", rb"\1\n", page(line).getpdfdata())


def letter() -> bytes:
    document = docx.Document()
    document.add_heading("Delivery complaint")
    document.add_paragraph("The wardrobe came without its hinges.")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Order", "WD-5521"
    return saved(document.save)


def workbook() -> bytes:
    book = openpyxl.Workbook()
    book.worksheets[0].append(["Garden hose", 1250])
    book.create_sheet("Returns").append(["Watering can", 37])
    return saved(book.save)


def slides() -> bytes:
    deck = pptx.Presentation()
    for title, body in [("Spring plan", "Open the second depot"), ("Risks", "Late timber deliveries")]:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, body
    return saved(deck.save)


def mail() -> bytes:
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "shop@example.com", "desk@example.com", "Broken café table"
    message.set_content("One leg is shorter than the others.", cte="base64")
    return message.as_bytes()


def streamed_wav(words: str, size: int) -> bytes:
    """A recorder that streams states the data's `size` first. The RIFF size is that plus the header, in 32 bits."""
    clip = bytearray(speech(words, "wav", "-ar", "16000"))
    start = clip.index(b"data") + 8
    clip[start - 4 : start] = size.to_bytes(4, "little")
    clip[4:8] = ((size + start - 8) % 2**32).to_bytes(4, "little")
    return bytes(clip)


def pdfs() -> list[Sample]:
    zh, ar, en = "订单已经发货请注意查收", "وصل الطرد يوم الخميس", "Please refund invoice 20481 before Monday"
    notice = ["The boiler was serviced in March", "Replace the valve next year"]
    steps = ["Filter cleaned", "Pressure tested"]
    return [
        Sample("form.pdf", PDF, form(), ["Product", "Copper kettle", "The lid will not close"]),
        Sample("chinese.pdf", PDF, chinese(zh), [zh]),
        Sample("arabic.pdf", PDF, arabic(ar), [ar]),
        Sample("glyph-by-glyph.pdf", PDF, glyph_by_glyph(en), [en]),
        Sample("scan.pdf", PDF, scan(*notice), notice),
        Sample("stamped-scan.pdf", PDF, scan(*notice, stamp="Copy 0017"), notice),
        Sample("unmapped-glyph.pdf", PDF, unmapped_glyph(*steps), steps),
        Sample("print-locked.pdf", PDF, print_locked(en), [en]),
        Sample("short-xref.pdf", PDF, short_xref(en), [en]),
    ]


def documents() -> list[Sample]:
    western, japanese = "item,price\nCrème brûlée,7 €\n", "品名,数量\n緑茶,12\n"
    return [
        Sample("western.csv", "text/csv; charset=windows-1252", western.encode("cp1252"), ["Crème brûlée", "7 €"]),
        Sample("japanese.csv", "text/csv; charset=Shift_JIS", japanese.encode("shift_jis"), ["品名", "緑茶"]),
        Sample("letter.docx", OFFICE + "wordprocessingml.document", letter(), ["without its hinges", "WD-5521"]),
        Sample("stock.xlsx", OFFICE + "spreadsheetml.sheet", workbook(), ["Garden hose", "1250", "Watering can"]),
        Sample("plan.pptx", OFFICE + "presentationml.presentation", slides(), ["Spring plan", "Late timber"]),
        Sample("mail.eml", "message/rfc822", mail(), ["Broken café table", "One leg is shorter"]),
        Sample("inline.csv", "text/csv", b"item,count\nDesk lamp,3\n", ["Desk lamp"], send_as="url"),
    ]


def pictures() -> list[Sample]:
    pillow_heif.register_heif_opener()
    lines = ["Washer error 3092", "Check the drain pump", "Then press start again"]
    advice = [
        "Unplug the machine before you begin",
        "Put a shallow bowl under the hatch",
        "Turn the filter to the left",
    ]
    label, sideways = picture(*lines), picture(*lines, *advice).rotate(90, expand=True)
    return [
        Sample("label.heic", "image/heic", encoded(label, "HEIF"), lines),
        Sample("label.tiff", "image/tiff", saved(lambda it: label.save(it, "TIFF", compression="tiff_lzw")), lines),
        Sample("label.bmp", "image/bmp", saved(lambda it: label.convert("1").save(it, "BMP")), lines),
        # No EXIF tag says which way is up.
        Sample("sideways.jpg", "image/jpeg", encoded(sideways, "JPEG"), ["error 3092", "drain pump", "shallow bowl"]),
    ]


def recordings() -> list[Sample]:
    said, words = "The computer in my office does not start today", ["computer", "office"]
    film = ["-f", "lavfi", "-i", "color=gray:s=64x64:r=5", "-shortest", "-c:v", "mpeg4", "-c:a", "aac"]
    return [
        Sample("gsm.wav", "audio/wav", speech(said, "wav", "-ar", "8000", "-c:a", "libgsm_ms"), words),
        Sample("memo.caf", "audio/x-caf", speech(said, "caf", "-ar", "16000"), words),
        # L16 has no header, and is big-endian (RFC 2586).
        Sample("samples.l16", "audio/L16;rate=16000", speech(said, "s16be", "-ar", "16000"), words),
        Sample("film.mov", "video/quicktime", speech(said, "mov", *film), words),
        Sample("size-zero.wav", "audio/wav", streamed_wav(said, 0), words),
        Sample("size-unknown.wav", "audio/wav", streamed_wav(said, 0xFFFFFFFF), words),
    ]


def write(groups: dict[str, list[Callable[[], list[Sample]]]]) -> None:
    folder, expected = Path(sys.argv[1]), []
    folder.mkdir(parents=True, exist_ok=True)
    for sample in (sample for group in sys.argv[2:] or groups for make in groups[group] for sample in make()):
        (folder / sample.file).write_bytes(sample.content)
        expected.append({key: value for key, value in sample._asdict().items() if key != "content"})
    (folder / "expected.json").write_text(json.dumps(expected, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write({"documents": [pdfs, documents], "pictures": [pictures], "sound": [recordings]})
