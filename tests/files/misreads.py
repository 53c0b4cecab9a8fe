"""Writes files that are easily read as saying something else. Its usage is that of other_producers.py."""

import io
import re
import struct
import uuid
import zipfile

import docx
import everyday
import openpyxl
import pptx
import xlwt
from compound import compound, properties
from docx.oxml import OxmlElement, parse_xml
from everyday import OFFICE, PDF, Sample, encoded, page, picture, saved
from openpyxl.worksheet.hyperlink import Hyperlink
from PIL import Image, ImageOps
from pypdf import PdfWriter
from pypdf.annotations import Text
from pypdf.generic import ArrayObject, DictionaryObject, FloatObject, NameObject, StreamObject, TextStringObject
from reportlab.lib.utils import ImageReader

DOCX = OFFICE + "wordprocessingml.document"
PPTX = OFFICE + "presentationml.presentation"
OPENDOCUMENT = "application/vnd.oasis.opendocument."
PROSE = [f"Clause {number} of these terms goes on for long enough to fill a line." for number in range(14)]


def packed(body, more, styles=""):
    """An OpenDocument file."""
    content = f'<document xmlns:x="x" xmlns:t="t">{styles}<body>{body}</body></document>'
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, text in {"content.xml": content, **more}.items():
            archive.writestr(name, text)
    return file.getvalue()


def equations():
    def element(name, *content):
        return f"<m:{name}>{''.join(content)}</m:{name}>"

    def said(name, text):
        return element(name, element("r", element("t", text)))

    def fraction(above, below):
        return element("f", said("num", above), said("den", below))

    document = docx.Document()
    for before, equation, after in [
        ("Take ", fraction("3", "4"), " of a tablet"),
        ("Then 1", fraction("1", "2"), " cups"),
        ("Area ", element("sSup", said("e", "5"), said("sup", "2")), " m"),
        ("Side ", element("rad", element("deg"), said("e", "81")), " cm"),
        ("Ratio ", fraction("a+b", "2") + element("r", element("t", "&lt;7")), " holds"),
    ]:
        paragraph = document.add_paragraph(before)
        math = "http://schemas.openxmlformats.org/officeDocument/2006/math"
        paragraph._p.append(parse_xml(f'<m:oMath xmlns:m="{math}">{equation}</m:oMath>'))
        paragraph.add_run(after)
    run = document.add_paragraph("Give 50 ").add_run("g")._r
    run.insert(0, parse_xml(f'<w:sym xmlns:w="{run.nsmap["w"]}" w:font="Symbol" w:char="F06D"/>'))
    words = ["Take 3/4 of a tablet", "Then 1 1/2 cups", "Area 5^2 m", "Side √81 cm", "Ratio (a+b)/2<7 holds"]
    return [Sample("dose.docx", DOCX, saved(document.save), [*words, "Give 50 \N{GREEK SMALL LETTER MU}g"])]


def opendocuments():
    fraction = "<mfrac><mn>3</mn><mn>4</mn></mfrac><mo>+</mo><msqrt><mn>81</mn></msqrt>"
    fraction += '<mo>+</mo><mfenced open="|" close="|"><mfrac linethickness="0"><mn>5</mn><mn>2</mn></mfrac></mfenced>'
    math = f"<math><semantics><mrow>{fraction}</mrow><annotation>3 over 4</annotation></semantics></math>"
    dose = '<text><p>Take 1<frame><object x:href="./Object 1"/></frame> tablets</p></text>'
    cells = '<table-cell><p>2</p></table-cell><table-cell t:formula="of:=[.A1]*3"/>'
    sums = f"<spreadsheet><table><table-row>{cells}</table-row></table></spreadsheet>"
    return [
        Sample(
            "dose.odt",
            OPENDOCUMENT + "text",
            packed(dose, {"Object 1/content.xml": math}),
            ["Take 1 3/4+√81+|5 over 2| tablets"],
        ),
        Sample("sums.ods", OPENDOCUMENT + "spreadsheet", packed(sums, {}), ["| 2 | =[.A1]*3 |"]),
    ]


def odd_character_map():
    """One glyph stands for a whole word and the others for nothing, and the first Latin one repeats that word."""
    writer, table = PdfWriter(io.BytesIO(page("hello ZYXW").getpdfdata())), StreamObject()
    texts = {"h": "مرحبا h", "W": "مرحبا", **dict.fromkeys("XYZ", ""), **{it: it for it in "elo "}}
    pairs = "".join(f"<{ord(code):02x}> <{text.encode('utf-16-be').hex()}>\n" for code, text in texts.items())
    space = "1 begincodespacerange\n<00> <FF>\nendcodespacerange"
    table.set_data(f"begincmap\n{space}\n{len(texts)} beginbfchar\n{pairs}endbfchar\nendcmap".encode())
    for font in writer.pages[0]["/Resources"]["/Font"].values():
        font.get_object()[NameObject("/ToUnicode")] = writer._add_object(table)
    return [Sample("greeting.pdf", PDF, saved(writer.write), ["hello مرحبا", "!مرحبا h", "!X"])]


def spreadsheets():
    old = xlwt.Workbook()
    sheet = old.add_sheet("Shifts")
    cells = [(0.375, "h:mm"), (1.5, "[h]:mm"), (501, "00000"), (12345678, r"000\-00\-0000"), (0.25, "0%")]
    cells += [(6552, "General_)"), (-1.5, 'General" kg"'), (0.1 + 0.2, r"General\ \m")]
    cells += [(5, '[>=1000]General" big";General" small"')]
    for column, (number, shape) in enumerate(cells):
        sheet.write(0, column, number, xlwt.easyxf(num_format_str=shape))
    sheet.write(1, 1, xlwt.Formula("C1*2"))
    new = openpyxl.Workbook()
    new.worksheets[0].append([2, 3, "=A1*B1"])
    new.worksheets[0].append(["Main St_x000D_\nLeeds", "part_x0010_y"])
    form = openpyxl.Workbook()
    form.worksheets[0].append(["Total", '=IF(C1="","",C1*2)'])
    escapes = ["Main St<br>Leeds", "part_x0010_y"]
    shown = ["| 9:00:00 | 36:00:00 | 00501 | 012-34-5678 | 25% | 6552 | -1.5 kg | 0.3 m | 5 |", "| =C1*2 |"]
    return [
        Sample("shifts.xls", "application/vnd.ms-excel", saved(old.save), shown),
        Sample("form.xlsx", OFFICE + "spreadsheetml.sheet", saved(form.save), ["Total", "!IF"]),
        Sample("sums.xlsx", OFFICE + "spreadsheetml.sheet", saved(new.save), ["| 2 | 3 | =A1*B1 |", *escapes]),
    ]


def plain_text_before_runs():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.worksheets[0].append(["Placeholder"])
    with zipfile.ZipFile(io.BytesIO(saved(book.save))) as source, zipfile.ZipFile(file, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"Placeholder</t>", b"Not</t><r><t>paid</t></r>"))
    return [Sample("runs.xlsx", OFFICE + "spreadsheetml.sheet", file.getvalue(), ["Notpaid"])]


def marked_pdfs():
    canvas = page("Deposit: 500 euros", "Amount due: 500 euros", "Pay by Friday Monday", "Underlined words")

    def span(before, words):
        return [60 + canvas.stringWidth(it, "Helvetica", 12) for it in (before, before + words)]

    for (left, right), height in [(span("Pay by ", "Friday"), 703.5), (span("", "Underlined"), 658.5)]:
        canvas.line(left, height, right, height)
    left, right = span("Amount due: ", "500")
    corners = ArrayObject(map(FloatObject, [left, 751, right, 751, left, 737, right, 737]))
    strike = {
        "/Subtype": NameObject("/StrikeOut"),
        "/Rect": ArrayObject(map(FloatObject, [left, 737, right, 751])),
        "/QuadPoints": corners,
        "/Contents": TextStringObject("Now 450"),
    }
    writer = PdfWriter(clone_from=io.BytesIO(canvas.getpdfdata()))
    writer.add_annotation(0, DictionaryObject({NameObject(key): it for key, it in strike.items()}))
    writer.add_annotation(0, Text(rect=(400, 775, 420, 795), text="Already paid"))
    words = ["Deposit: 500 euros", "Amount due: ~~500~~ euros", "Pay by ~~Friday~~ Monday", "!~~Underlined"]
    comments = ['(Comment on "500": Now 450)', '(Comment beside "Deposit: 500 euros": Already paid)']
    return [Sample("corrected.pdf", PDF, saved(writer.write), words + comments)]


def small_pictures():
    stamp, canvas = picture("Paid in full on Friday"), page(*PROSE)
    canvas.drawImage(ImageReader(stamp), 400, 100, 100, 18)
    twice = PdfWriter()
    for file in [canvas.getpdfdata()] * 2:
        twice.append(io.BytesIO(file))
    paid, late = (encoded(it, "PNG") for it in (stamp, picture("Washer error 3092")))
    said = "Text in a picture: Paid in full on Friday"

    document = docx.Document()
    for line in PROSE:
        document.add_paragraph(line)
    document.add_picture(io.BytesIO(paid))._inline.docPr.set("descr", "A stamp")
    document.add_paragraph("Signed below")
    name, proof = document.add_table(1, 2).rows[0].cells
    name.text = "Fault"
    proof.paragraphs[0].add_run().add_picture(io.BytesIO(late))
    document.add_picture(io.BytesIO(paid))
    document.add_paragraph("The end")
    in_place = [f"(Picture: A stamp) ({said}) Signed below", "| Fault | (Text in a picture: Washer error 3092) |"]
    in_place += [f"{said} The end", "!elsewhere"]

    deck = pptx.Presentation()
    for title, file in [("First", paid), ("Second", late)]:
        slide = deck.slides.add_slide(deck.slide_layouts[5])
        slide.shapes.title.text = title
        slide.shapes.add_picture(io.BytesIO(file), 0, 3_000_000)

    # The library writes no such pictures, so their record goes in beside one that it does write.
    old, blip = xlwt.Workbook(), struct.pack("<HHI16sB", 0x6E00, 0xF01E, 17 + len(paid), b"", 255) + paid
    old.add_sheet("Sheet").write(0, 0, "Invoice")
    old._Workbook__country_rec = lambda: struct.pack("<HH", 0xEB, len(blip)) + blip

    frame = '<p><frame><image x:href="Pictures/a.png"/></frame></p>'
    in_line = '<p>Take 10<frame x:anchor-type="as-char"><image x:href="Pictures/a.png"/></frame>5 mg</p>'
    opened = packed(f"<text><p>Above</p>{frame}<p>Below</p>{in_line}</text>", {"Pictures/a.png": paid})
    unmarked = ["!\ufdd0", "!\ufdd1"]
    return [
        Sample("stamped.pdf", PDF, saved(twice.write), ["Clause 13", said] * 2),
        Sample("stamped.docx", DOCX, saved(document.save), ["Clause 13", *in_place, *unmarked]),
        Sample("stamped.pptx", PPTX, saved(deck.save), ["First", said, "Second", "Washer error 3092", *unmarked]),
        Sample("stamped.xls", "application/vnd.ms-excel", saved(old.save), ["Invoice", said]),
        Sample(
            "stamped.odt", OPENDOCUMENT + "text", opened, [f"Above {said} Below", f"Take 10 ({said}) 5 mg", *unmarked]
        ),
    ]


def changed_pictures():
    def add(text):
        paragraph = document.add_paragraph()
        return paragraph._p, paragraph.add_run().add_picture(io.BytesIO(encoded(picture(text), "PNG")))._inline

    def wrap(paragraph, name):
        wrapper = OxmlElement(name)
        wrapper.extend(list(paragraph))
        paragraph.append(wrapper)

    document = docx.Document()
    wrap(add("The deleted price")[0], "w:del")
    wrap(add("Within a link")[0], "w:hyperlink")
    add("The hidden price")[1].docPr.set("hidden", "1")
    document.add_paragraph("The end")
    words = ["Within a link", "The end", "!deleted", "!hidden"]

    old, new = (encoded(picture(it), "PNG").hex() for it in ("The deleted price", "The new price"))
    rich = rf"{{\rtf1{{\deleted{{\pict {old}}}}}\pard\intbl Tea\cell{{\pict {new}}}\cell\row}}".encode()
    changes = '<tracked-changes><deletion><frame><image x:href="Pictures/a.png"/></frame></deletion></tracked-changes>'
    opened = packed(f"<text>{changes}<p>The end</p></text>", {"Pictures/a.png": bytes.fromhex(old)})
    return [
        Sample("changed.docx", DOCX, saved(document.save), words),
        Sample("changed.rtf", "application/rtf", rich, ["Tea | (Text in a picture: The new price) |", "!deleted"]),
        Sample("changed.odt", OPENDOCUMENT + "text", opened, ["The end", "!deleted"]),
    ]


def cropped_pictures():
    """Each shows only the top left quarter of its picture."""
    whole, words = Image.new("RGB", (1440, 384), "white"), ["What is kept", "!cut away"]
    for place, text in [((0, 0), "What is kept"), ((720, 0), "Right cut away"), ((0, 192), "Bottom cut away")]:
        whole.paste(ImageOps.pad(picture(text).convert("RGB"), (720, 192), color="white"), place)
    png, edges = encoded(whole, "PNG"), {"r": "50000", "b": "50000"}

    document = docx.Document()
    document.add_picture(io.BytesIO(png))._inline.xpath(".//a:blip")[0].addnext(OxmlElement("a:srcRect", edges))
    rich = rf"{{\rtf1{{\pict\picwgoal1440\pichgoal384\piccropr720\piccropb192 {png.hex()}}}}}".encode()

    workbook, crop = openpyxl.Workbook(), b'<srcRect r="50000" b="50000"/><a:stretch'
    workbook.active.add_image(openpyxl.drawing.image.Image(io.BytesIO(png)), "B3")
    with zipfile.ZipFile(io.BytesIO(saved(workbook.save))) as old, zipfile.ZipFile(sheet := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<a:stretch", crop))

    def opened(name, file, clip, words):
        style = f'<style x:name="cut"><graphic-properties x:clip="rect({clip})"/></style>'
        frame = f'<frame x:style-name="cut" x:width="15cm" x:height="4cm"><image x:href="Pictures/{name}"/></frame>'
        content = packed(f"<text><p>{frame}</p></text>", {f"Pictures/{name}": file}, style)
        return Sample(f"{name}.odt", OPENDOCUMENT + "text", content, words)

    def drawn(name, clip):
        canvas = page(*PROSE)
        clip(canvas, canvas.beginPath())
        return Sample(name, PDF, canvas.getpdfdata(), ["Clause 13", *words])

    def by_rectangle(canvas, path):
        path.rect(100, 140, 150, 40)
        canvas.clipPath(path, stroke=0)
        canvas.drawImage(ImageReader(whole), 100, 100, 300, 80)
        canvas.drawImage(ImageReader(picture("All cut away")), 300, 20, 100, 18)

    def by_curves(canvas, path):
        path.roundRect(100, 140, 150, 40, 5)
        canvas.clipPath(path, stroke=0)
        canvas.transform(-1, 0, 0, -1, 400, 180)
        canvas.drawImage(ImageReader(whole.rotate(180)), 0, 0, 300, 80)

    def by_form(canvas, _):
        canvas.beginForm("cut", 100, 140, 250, 180)
        canvas.drawImage(ImageReader(whole), 100, 100, 300, 80)
        canvas.endForm()
        canvas.doForm("cut")

    return [
        Sample("cropped.docx", DOCX, saved(document.save), words),
        Sample("cropped.rtf", "application/rtf", rich, words),
        Sample("cropped.xlsx", OFFICE + "spreadsheetml.sheet", sheet.getvalue(), words),
        opened("usual.png", png, "0in, 7.5in, 2in, 0in", words),
        opened("dense.png", encoded(whole, "PNG", dpi=(192, 192)), "0cm 9.525cm 2.54cm 0cm", words),
        opened("dense.jpg", encoded(whole, "JPEG", dpi=(144, 144)), "0pt, 360pt, 96pt, 0pt", words),
        opened("in-doubt.png", png, "0in, 10in, 0in, 0in", ["What is kept", "Right cut away"]),
        drawn("rectangle.pdf", by_rectangle),
        drawn("curves.pdf", by_curves),
        drawn("form.pdf", by_form),
        drawn("edge.pdf", lambda it, _: it.drawImage(ImageReader(whole), it._pagesize[0] - 150, -40, 300, 80)),
    ]


def pictures_in_pieces():
    def piece(canvas, image, shown, place):
        canvas.saveState()
        path = canvas.beginPath()
        path.rect(*shown)
        canvas.clipPath(path, stroke=0)
        canvas.drawImage(ImageReader(image), *place)
        canvas.restoreState()

    total, broken = picture("Total due 48250 euros"), page(*PROSE)
    piece(broken, total, (100, 115, 200, 15), (100, 100, 200, 30))
    broken.showPage()
    for line, text in enumerate(PROSE):
        broken.drawString(72, 700 - 14 * line, text)
    piece(broken, total, (100, 100, 200, 15), (100, 100, 200, 30))

    corner, lines = page(*PROSE), picture("The top line is shown", "The next is cut away")
    piece(corner, lines, (100, 130, 200, 30), (100, 100, 200, 60))
    piece(corner, lines, (100, 100, 3, 60), (100, 100, 200, 60))

    icons, sheet = page(*PROSE), Image.effect_noise((480, 128), 60)
    for number in range(60):
        place = (20 - number % 15 * 16, 9 * number - number // 15 * 16, 240, 64)
        piece(icons, sheet, (20, 9 * number, 8, 8), place)
    icons.drawImage(ImageReader(total), 100, 100, 200, 30)

    workbook, crop = openpyxl.Workbook(), b'<srcRect r="70000"/><a:stretch'
    workbook.active.add_image(openpyxl.drawing.image.Image(io.BytesIO(encoded(total, "PNG"))), "B3")
    kind = docx.opc.constants.RELATIONSHIP_TYPE.IMAGE
    relation = f'<Relationship Id="back" Type="{kind}" Target="../media/image1.png"/></Relationships>'.encode()
    with zipfile.ZipFile(io.BytesIO(saved(workbook.save))) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            xml = old.read(name).replace(b"<a:stretch", crop)
            new.writestr(name, xml.replace(b"</Relationships>", relation) if "worksheets" in name else xml)

    words = ["Total due 48250 euros", "!was not read"]
    return [
        Sample("broken.pdf", PDF, broken.getpdfdata(), [*words, "(Another piece of a picture"]),
        Sample("corner.pdf", PDF, corner.getpdfdata(), ["The top line is shown", "!cut away"]),
        Sample("icons.pdf", PDF, icons.getpdfdata(), words),
        Sample("background.xlsx", OFFICE + "spreadsheetml.sheet", file.getvalue(), words),
    ]


def hidden_pictures():
    png, deck = encoded(picture("Not for the audience"), "PNG"), pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Results"
    slide.shapes.add_picture(io.BytesIO(png), 0, 0)._element.nvPicPr.cNvPr.set("hidden", "1")
    frame = '<frame x:display="none"><image x:href="Pictures/a.png"/></frame>'
    opened = packed(f"<presentation><page><p>Results</p>{frame}</page></presentation>", {"Pictures/a.png": png})
    words = ["Results", "!audience", "!png"]
    return [
        Sample("hidden.pptx", PPTX, saved(deck.save), words),
        Sample("hidden.odp", OPENDOCUMENT + "presentation", opened, words),
    ]


def struck_cells():
    new, old = openpyxl.Workbook(), xlwt.Workbook()
    new.active.append(["Price", 500, 450])
    new.active["B1"].font = openpyxl.styles.Font(strike=True)
    sheet = old.add_sheet("Sheet")
    for column, value in enumerate(["Price", 500, 450]):
        sheet.write(0, column, value, xlwt.easyxf(f"font: struck_out {value == 500}"))
    style = '<style xmlns:x="x" x:name="s"><text-properties x:text-line-through-style="solid"/></style>'
    cells = "<table-cell><p>Price</p></table-cell><table-cell x:style-name='s'><p>500</p></table-cell>"
    cells += "<table-cell><p>450</p></table-cell>"
    opened = packed(f"<spreadsheet><table><table-row>{cells}</table-row></table></spreadsheet>", {"styles.xml": style})
    words = ["| Price | ~~500~~ | 450 |"]
    return [
        Sample("struck.xlsx", OFFICE + "spreadsheetml.sheet", saved(new.save), words),
        Sample("struck.xls", "application/vnd.ms-excel", saved(old.save), words),
        Sample("struck.ods", OPENDOCUMENT + "spreadsheet", opened, words),
    ]


def linked_cells():
    links = [
        ("Track it", "https://example.com/a_b/*?id=7", None),
        ("a@example.com", "mailto:a@example.com", None),
        (7, "https://example.com/", "/orders/7"),
        ("Totals", None, "Sheet!A1:B5"),
        ("Report", "report.pdf", None),
        ("My plan.pdf", "My%20plan.pdf", None),
    ]
    new, old, records = openpyxl.Workbook(), xlwt.Workbook(), b""
    sheet = old.add_sheet("Sheet")
    for column, (value, address, fragment) in enumerate(links):
        cell = new.active.cell(1, column + 1, value)
        cell.hyperlink = Hyperlink(cell.coordinate, target=address, location=fragment)
        sheet.write(0, column, value)
        records += link_record(column, address, fragment)
    new.active["A2"] = '=HYPERLINK("https://example.com/f","Follow")'
    sheet.write(1, 0, xlwt.Formula('HYPERLINK("https://example.com/f";"Follow")'))
    plain = with_result(sheet.get_biff_data(), "Follow")
    sheet.get_biff_data = lambda: plain[:-4] + records + plain[-4:]
    with zipfile.ZipFile(io.BytesIO(saved(new.save))) as bare, zipfile.ZipFile(file := io.BytesIO(), "w") as calculated:
        for name in bare.namelist():
            xml = bare.read(name).replace(b'<c r="A2">', b'<c r="A2" t="str">')
            calculated.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>Follow</v>", xml))
    words = [f"| Track it ({links[0][1]}) | a@example.com | 7 (https://example.com/#/orders/7) | Totals |"]
    words += ["| Report (report.pdf) | My plan.pdf |"]
    followed = [*words, "| Follow (https://example.com/f) |"]
    formulas = ['HYPERLINK("https://example.com/f";"Follow")', 'HYPERLINK([.A1];"Follow")', 'HYPERLINK("#A1";"Follow")']
    cells = "".join(f"<table-cell x:formula='of:={it}'><p>Follow</p></table-cell>" for it in formulas)
    opened = packed(f"<spreadsheet><table><table-row>{cells}</table-row></table></spreadsheet>", {})
    calls = [f"| Follow (https://example.com/f) | Follow (={formulas[1]}) | Follow |"]
    return [
        Sample("linked.xlsx", OFFICE + "spreadsheetml.sheet", file.getvalue(), followed),
        Sample("linked.xls", "application/vnd.ms-excel", saved(old.save), followed),
        Sample("linked.ods", OPENDOCUMENT + "spreadsheet", opened, calls),
    ]


def with_result(sheet, text):
    """Gives an .xls sheet's call of HYPERLINK the result that xlwt leaves out."""
    end = sheet.index(b"\x02\x67\x01") + 3
    string = struct.pack("<3HB", 0x207, len(text) + 3, len(text), 0) + text.encode()
    return sheet[:end].replace(b"\x03\0\0\0\0\0\xff\xff", b"\0\0\0\0\0\0\xff\xff") + string + sheet[end:]


def link_record(column, address, fragment):
    """An HLink record for a cell of the first row, which xlwt cannot write."""
    link, url = (uuid.UUID(f"79eac9{it}-baf9-11ce-8c82-00aa004ba90b").bytes_le for it in ("d0", "e0"))
    record = struct.pack("<4H16s2I", 0, 0, column, column, link, 2, 3 * bool(address) + 8 * bool(fragment))
    if address:
        text = f"{address}\0".encode("utf-16-le")
        record += url + struct.pack("<I", len(text)) + text
    if fragment:
        record += struct.pack("<I", len(fragment) + 1) + f"{fragment}\0".encode("utf-16-le")
    return struct.pack("<2H", 0x1B8, len(record)) + record


def link_with_a_star():
    document, address = docx.Document(), "https://example.com/web/*/shop"
    paragraph = document.add_paragraph()
    target = document.part.relate_to(address, docx.opc.constants.RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
    link = OxmlElement("w:hyperlink", {docx.oxml.ns.qn("r:id"): target})
    link.append(paragraph.add_run("Copies")._r)
    paragraph._p.append(link)
    return [Sample("star.docx", DOCX, saved(document.save), [f"[Copies]({address})"])]


def rich_texts():
    letter = (
        rb"{\rtf1\ansi\ansicpg1252\deff0{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset204 Arial Cyr;}"
        rb"{\f2\fcharset2 Symbol;}}"
        rb"{\*\generator Editor;}{\info{\author Nobody}}Caf\'e9 {\f1\'c4\'e0} \u8364?5\par "
        rb"Pay {\strike 500}450 for 10{\super 2} \{sic\}{\v hidden}\par "
        rb'{\field{\*\fldinst HYPERLINK \\h \\o "Up" \\l"x"}{\fldrslt the link}}{\*\footnote see below}\par '
        rb'{\field{\*\fldinst{\rtlch HYPER}{LINK "https://example.com/a \u1071?" \\l "b"}}{\fldrslt{\ul Track it}}} or '
        rb'{\field{\*\fldinst HYPERLINK "mailto:a@example.com"}{\fldrslt a@example.com}}.\par '
        rb'50 {\f2 m}g {\field{\*\fldinst SYMBOL 179 \\f "Symbol"}{\fldrslt\f2}}5\par '
        rb"\trowd\cellx900\cellx1800 Hose\cell 12\cell\row "
        rb"{\*\shppict{\pict{\*\picprop{\sp{\sn a}{\sv b}}}\pngblip "
        + encoded(picture("Washer error 3092"), "PNG").hex().encode()
        + rb"}}}"
    )
    words = ["Café Да €5", "Pay ~~500~~450 for 10<sup>2</sup> {sic}", "the link (Footnote: see below)", "Hose | 12 |"]
    words[3:3] = ["Track it (https://example.com/a Я#b) or a@example.com.", "50 µg ≥5"]
    words += ["Washer error 3092", "!Arial", "!Nobody", "!hidden", "!HYPERLINK", "!\\"]
    types = {"a.rtf": "application/rtf", "b.rtf": "text/rtf", "c.doc": "application/msword"}
    floating = letter.replace(rb"{\*\shppict{", rb"{\shp{\*\shpinst{\sp{\sn pib}{\sv{") + b"}}}"
    whole = [Sample("floating.rtf", "application/rtf", floating, ["Washer error 3092", "!pib"])]
    whole += [Sample(name, media_type, letter, words) for name, media_type in types.items()]
    return [*whole, Sample("cut.rtf", "application/rtf", letter[:200], ["error: truncated"])]


def outlook():
    rtf = rb"{\rtf1\ansi The inner body\par}"
    packed = struct.pack("<II4sI", len(rtf) + 12, len(rtf), b"MELA", 0) + rtf
    inner = properties(24, {"0037001E": "Заказ".encode("cp1251"), "10090102": packed}, {0x3FFD0003: 1251})
    message = properties(
        32,
        {"0037001F": "Größe", "1000001F": "The door sticks.", "0C1A001F": "Shop", "5D01001F": "shop@example.com"},
        {0x00390040: (1_700_000_000 + 11_644_473_600) * 10**7},
        recip=[
            properties(8, {"3001001F": name, "39FE001F": f"{name}@example.com"}, {0x0C150003: kind})
            for name, kind in [("desk", 1), ("audit", 2)]
        ],
        attach=[
            properties(8, {"3707001F": "stock.csv", "37010102": b"item,count\nhose,12\n"}),
            properties(8, {"3001001F": "Earlier", "3701000D": inner}),
        ],
    )
    words = ["From: Shop <shop@example.com>", "To: desk <desk@example.com>", "Cc: audit", "Date: 2023-11-14T22:13:20Z"]
    words += ["Subject: Größe", "The door sticks.", "stock.csv", "hose,12", "Subject: Заказ", "The inner body"]
    file = compound(message)
    return [
        Sample("door.msg", "application/vnd.ms-outlook", file, words),
        Sample("unlabelled.msg", "application/octet-stream", file, words),
        Sample("cut.msg", "application/vnd.ms-outlook", file[:1500], ["error: cannot read the e-mail"]),
    ]


def quoted_printable():
    head = b"Content-Type: text/plain\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n"
    several = b"Subject: a\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n%b\r\n--b--\r\n"
    lines = {b"So x=5": "So x=5", b"a =3D b = c == d": "a = b = c == d", b"The to=\r\ntal is 42=": "The total is 42"}
    return [
        Sample(f"{kind}-{number}.eml", "message/rfc822", form % (head + line), [words])
        for number, (line, words) in enumerate(lines.items())
        for kind, form in [("single", b"Subject: a\r\n%b"), ("multiple", several)]
    ]


def links():
    return [Sample("stock.csv?sig=abc", "application/octet-stream", b"item,count\nhose,12\n", ["hose,12"])]


def pictures():
    first, second = (picture(it).convert("RGB") for it in ("The first frame", "The second one"))
    note = ["The first frame", "only its first frame was read"]
    animations = [
        Sample(
            f"moving.{kind}",
            f"image/{kind}",
            saved(lambda it, kind=kind: first.save(it, kind, save_all=True, append_images=[second])),
            note,
        )
        for kind in ("gif", "png", "webp")
    ]
    russian, greek = (
        picture("Доставка в пятницу утром"),
        picture("Παράδοση την Παρασκευή το πρωί", "Το δέμα φεύγει σήμερα"),
    )
    return [
        *animations,
        Sample("still.png", "image/png", encoded(first, "PNG"), ["!animation"]),
        Sample("russian.png", "image/png", encoded(russian, "PNG"), ["Доставка в пятницу утром"]),
        Sample("greek.png", "image/png", encoded(greek, "PNG"), ["(Text in the Greek script was not read.)", "!Nap"]),
    ]


if __name__ == "__main__":
    documents = [equations, spreadsheets, marked_pdfs, small_pictures, rich_texts, outlook, quoted_printable, links]
    documents += [opendocuments, odd_character_map, plain_text_before_runs]
    documents += [changed_pictures, cropped_pictures, pictures_in_pieces, hidden_pictures]
    documents += [struck_cells, linked_cells, link_with_a_star]
    everyday.write({"documents": documents, "pictures": [pictures]})
