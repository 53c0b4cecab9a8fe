"""Makes files with personal data in them, and looks at what masking has left. Each function is a command."""

import io
import json
import subprocess
import sys

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont, PngImagePlugin
from pypdf import PdfReader, PdfWriter
from pypdf.generic import (
    ArrayObject,
    DecodedStreamObject,
    DictionaryObject,
    NameObject,
    NumberObject,
    RectangleObject,
    TextStringObject,
)
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics, ttfonts
from reportlab.pdfgen.canvas import Canvas

FONT = "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf"
NUMBER = "4539 1488 0343 6467"
ADDRESS = "ida.berg@example.org"
out = sys.stdout.buffer


def written(lines, size=(760, 240), colours=("white", "black"), mode="RGB"):
    image = Image.new(mode, size, colours[0])
    ImageDraw.Draw(image).multiline_text((30, 30), lines, colours[1], ImageFont.truetype(FONT, 30), spacing=30)
    return image


def slip(**more):
    return written(f"Please charge the lamp\nto {NUMBER} today\nand thank the courier", **more)


def save(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    out.write(file.getvalue())


def picture(kind, angle="0"):
    save(slip().rotate(float(angle), Image.Resampling.BICUBIC, True, fillcolor="white"), kind)


def photograph():
    """A blue card on a table, stored on its side with EXIF that turns it upright."""
    card = written(f"Northwind Bank\n\n{NUMBER}", (480, 300), ("#1d3f91", "white"), "RGBA").resize((840, 525))
    card, table = card.rotate(12, Image.Resampling.BICUBIC, True), Image.new("RGB", (1500, 1100), "#a98255")
    table.paste(card, (280, 200), card)
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010E: f"Taken by {ADDRESS}"})
    save(table.filter(ImageFilter.GaussianBlur(1)).rotate(90, expand=True), "JPEG", exif=exif, quality=88)


def two_directions():
    image = written("\n".join(["The parcel was left at the door"] * 6), (900, 600))
    image.paste(written(NUMBER, (440, 90)).rotate(270, expand=True), (760, 60))
    save(image, "PNG")


def mirrored():
    save(slip().transpose(Image.Transpose.FLIP_LEFT_RIGHT), "PNG")


def boxed():
    """A form with a box for each digit."""
    image = written("Card number", (1100, 240))
    pen = ImageDraw.Draw(image)
    for at, digit in enumerate(NUMBER.replace(" ", "")):
        pen.rectangle((30 + 60 * at, 100, 90 + 60 * at, 164), outline="black", width=2)
        pen.text((60 + 60 * at, 132), digit, "black", ImageFont.truetype(FONT, 30), "mm")
    save(image, "PNG")


def underlined():
    """A pale link, as a mail program shows one."""
    image, font = written("Write to", (900, 160)), ImageFont.truetype(FONT, 18)
    pen = ImageDraw.Draw(image)
    pen.text((30, 100), ADDRESS, "#6aa5e8", font, "ls")
    pen.line((30, 102, 30 + font.getlength(ADDRESS), 102), "#6aa5e8")
    save(image, "PNG")


def equally_bright():
    save(slip(colours=((0, 76, 0), (255, 0, 0))), "PNG")


def white_on_nothing():
    save(slip(colours=((255, 255, 255, 0), "white"), mode="RGBA"), "PNG")


def under_transparency():
    image = slip(mode="RGBA")
    image.putalpha(0)
    save(image, "PNG")


def two_pages():
    save(written("The first page has no number"), "TIFF", save_all=True, append_images=[slip()])


def animation():
    save(written("The first frame"), "GIF", save_all=True, append_images=[slip()])


def harmless(kind, has_metadata=""):
    exif, texts = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x010E] = ADDRESS
    texts.add_text("Author", ADDRESS)
    options = {"exif": exif, "xmp": ADDRESS.encode(), "comment": ADDRESS, "pnginfo": texts}
    save(written("Nothing to hide here"), kind, **(options if has_metadata else {}))
    out.write(ADDRESS.encode() if has_metadata else b"")


def canvas(file):
    pdfmetrics.registerFont(ttfonts.TTFont("sans", FONT))
    page = Canvas(file)
    page.setFont("sans", 12)
    return page


def form():
    file = io.BytesIO()
    page = canvas(file)
    page.setAuthor(ADDRESS)
    page.drawString(72, 760, f"Refund request from Łódź for card {NUMBER}, thanks")
    page.drawString(72, 700, "Phone:")
    page.acroForm.textfield(name="f1", value="555 0132", x=130, y=690, width=200, height=24)
    page.drawString(72, 650, "Reason:")
    page.acroForm.textfield(name="f2", value="Broken shade", x=130, y=640, width=200, height=24)
    page.textAnnotation(f"Ask {ADDRESS} first", Rect=(400, 600, 420, 620))
    page.linkURL(f"mailto:{ADDRESS}", (72, 560, 200, 580))
    page.drawImage(ImageReader(slip()), 72, 380, 380, 120)
    page.showPage()
    page.setPageRotation(90)
    page.setFont("Helvetica", 12)
    page.drawString(72, 500, f"Sideways reply to {ADDRESS} arrives soon")
    page.save()
    writer, whole = PdfWriter(clone_from=file), io.BytesIO()
    writer.add_attachment("card.txt", NUMBER.encode())
    writer.write(whole)
    out.write(whole.getvalue())


def letter(extra=""):
    file = io.BytesIO()
    page = canvas(file)
    page.drawString(72, 760, "The lamp arrived in one piece")
    if extra == "author":
        page.setAuthor("Ida Berg")
    elif extra == "covered picture":
        page.drawImage(ImageReader(slip()), 72, 380, 380, 120)
        page.rect(60, 370, 400, 140, fill=True)
    elif extra == "struck picture":
        page.drawImage(ImageReader(slip()), 72, 380, 380, 120)
        page.setLineWidth(30)
        page.line(72, 447, 452, 447)
    elif extra == "round picture":
        outline = page.beginPath()
        outline.circle(100, 400, 20)
        page.clipPath(outline, stroke=False)
        page.drawImage(ImageReader(slip()), 72, 380, 380, 120)
    elif extra == "trimmed picture":
        page.beginForm("trimmed", 72, 380, 100, 400)
        page.drawImage(ImageReader(slip()), 72, 380, 380, 120)
        page.endForm()
        page.doForm("trimmed")
    elif extra == "faded picture":
        page.setFillAlpha(0)
        page.drawImage(ImageReader(slip()), 72, 380, 380, 120)
    elif extra == "blended picture":
        page.setBlendMode("Lighten")
        page.setFillGray(1)
        page.rect(0, 300, 500, 300, stroke=0, fill=1)
        page.drawImage(ImageReader(slip()), 72, 380, 380, 120)
    elif extra == "keyed picture":
        page.drawImage(ImageReader(slip().convert("RGB")), 72, 380, 380, 120, mask=[0, 254] * 3)
    elif extra in ("transparent picture", "faint picture"):
        clear = slip().convert("RGBA")
        clear.putalpha(2 * (extra == "faint picture"))
        page.drawImage(ImageReader(clear), 72, 380, 380, 120, mask="auto")
    elif extra == "logo":
        logo = Image.new("RGBA", (60, 60))
        ImageDraw.Draw(logo).ellipse((5, 5, 55, 55), "blue")
        page.drawImage(ImageReader(logo), 72, 380, mask="auto")
    elif extra == "row of fields":
        for at, group in enumerate(NUMBER.split()):
            page.acroForm.textfield(name=f"f{at}", value=group, x=130 + 60 * at, y=690, width=50, height=24)
    elif extra == "wrapped cell":
        for y, cells in [(700, ["Lamp", NUMBER[:14], "Paid in full"]), (686, ["Shade", NUMBER[15:], "on Monday"])]:
            for at, cell in enumerate(cells):
                page.drawString(72 + 150 * at, y, cell)
    elif extra == "photograph":
        exif, photograph = Image.Exif(), io.BytesIO()
        exif[0x013B] = "Ida Berg"
        Image.new("RGB", (60, 40), "blue").save(photograph, "JPEG", exif=exif)
        page.drawImage(ImageReader(photograph), 72, 380)
    elif extra == "white text":
        page.setFillColor("white")
        page.drawString(72, 700, NUMBER)
    page.save()
    out.write(file.getvalue())


def unshown(what, how):
    """A letter that lists a picture or a form with text, but does not show it."""
    file = io.BytesIO()
    page = canvas(file)
    page.drawString(72, 760, "The lamp arrived in one piece")
    if what == "picture":
        page.drawImage(ImageReader(slip()), 72, 380, 380, 120)
    else:
        page.beginForm("old")
        page.setFont("Helvetica", 12)
        page.drawString(72, 700, NUMBER)
        page.endForm()
        page.doForm("old")
    page.save()
    writer, whole = PdfWriter(clone_from=file), io.BytesIO()
    page = writer.pages[0]
    content = page.get_contents()
    [at] = [at for at, it in enumerate(content.operations) if it[1] == b"Do"]
    drawing = []
    if how in ("pattern", "stamp"):
        held = DecodedStreamObject()
        held.set_data(f"380 0 0 120 0 0 cm {content.operations[at][0][0]} Do".encode())
        box = RectangleObject([0, 0, 380, 120])
        held.update(dictionary(BBox=box, Resources=dictionary(XObject=page["/Resources"].pop("/XObject"))))
        if how == "pattern":
            page["/Resources"][NameObject("/Pattern")] = dictionary(old=writer._add_object(held))
        else:
            held[NameObject("/Subtype")] = NameObject("/Form")
            look = dictionary(N=writer._add_object(held))
            writer.add_annotation(0, dictionary(Subtype=NameObject("/Stamp"), F=NumberObject(2), Rect=box, AP=look))
    elif how in ("layer", "rule"):
        layer = writer._add_object(dictionary(Type=NameObject("/OCG"), Name=TextStringObject("Old")))
        layers = dictionary(OCGs=ArrayObject([layer]), D=dictionary(OFF=ArrayObject([layer] * (how == "layer"))))
        writer.root_object[NameObject("/OCProperties")] = layers
        rule = writer._add_object(dictionary(Type=NameObject("/OCMD"), OCGs=layer, P=NameObject("/AllOff")))
        page["/Resources"][NameObject("/Properties")] = dictionary(old=layer if how == "layer" else rule)
        drawing = [([NameObject("/OC"), NameObject("/old")], b"BDC"), content.operations[at], ([], b"EMC")]
    content.operations[at : at + 1] = drawing
    page.replace_contents(content)
    writer.write(whole)
    out.write(whole.getvalue())


def dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def tagged_jpeg_2000():
    file = io.BytesIO()
    Image.new("RGBA", (200, 200), "blue").save(file, "JPEG2000")
    head, code = file.getvalue().split(b"jp2c")
    tag = b"xml <author>Ida Berg</author>"
    tagged = head[:-4] + (len(tag) + 4).to_bytes(4, "big") + tag + head[-4:] + b"jp2c" + code
    plain = io.BytesIO()
    Image.new("RGBA", (200, 200), "blue").save(plain, "PDF", title=None)
    pdf = PdfWriter(clone_from=plain)
    pdf.metadata = None
    pdf.pages[0]["/Resources"]["/XObject"]["/image"]._data = tagged
    pdf.write(file := io.BytesIO())
    out.write(file.getvalue())


def tesseract(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return subprocess.run(
        ["tesseract", "-", "-"], input=file.getvalue(), capture_output=True, check=True
    ).stdout.decode()


def look(path, angle="0"):
    """Prints a picture's format and size, and what tesseract reads on its last page."""
    image = Image.open(path)
    kind, pages = image.format, getattr(image, "n_frames", 1)
    image.seek(pages - 1)
    upright = image.convert("RGB").rotate(-float(angle), Image.Resampling.BICUBIC, True, fillcolor="white")
    print(
        json.dumps(
            {
                "format": kind,
                "size": image.size,
                "pages": pages,
                "exif": len(image.getexif()),
                "text": tesseract(upright),
            }
        )
    )


def difference(one, other):
    """Prints the box in which two pictures differ."""
    print(json.dumps(ImageChops.difference(*(Image.open(it).convert("RGB") for it in (one, other))).getbbox()))


def contents(path):
    """Prints all that a PDF holds: its objects, its text, and what tesseract reads in its pictures."""
    reader = PdfReader(path, strict=True)
    objects = [reader.get_object(number) for number in range(1, reader.trailer["/Size"])]
    streams = [it.get_data().decode("latin-1") for it in objects if hasattr(it, "get_data") and "/Width" not in it]
    seen = [
        tesseract(it.image.convert("RGB").rotate(angle, expand=True))
        for page in reader.pages
        for it in page.images
        for angle in (0, 90)
    ]
    print(json.dumps({"objects": repr(objects) + "".join(streams), "seen": " ".join(seen), "pages": len(reader.pages)}))


globals()[sys.argv[1]](*sys.argv[2:])
