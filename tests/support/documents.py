"""Documents of each format, and a stand-in model that writes cases from them."""

import io
import json
import re
import zipfile

from tests.support.judges import material
from tests.support.stand_ins import chat_reply

GENERATIONS = "/datasets/cases/generations"


def pdf(*pages):
    """Each page is a list of lines."""
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", "", "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"]
    for lines in pages:
        text = "BT /F 12 Tf 14 TL 72 720 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"
        objects.append(f"<< /Length {len(text)} >>\nstream\n{text}\nendstream")
        fonts = "/Resources << /Font << /F 3 0 R >> >>"
        objects.append(f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] {fonts} /Contents {len(objects)} 0 R >>")
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects[1] = f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF".encode()


def word(heading, text):
    style = '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>'
    body = f"<w:p>{style}<w:r><w:t>{heading}</w:t></w:r></w:p><w:p><w:r><w:t>{text}</w:t></w:r></w:p>"
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>')
    return file.getvalue()


def facts(first, count):
    """A text of numbered sentences, each long enough for one question."""
    padding = "according to the list of prices that holds for all of this year, and that we send to every customer"
    return "\n\n".join(
        f"Part {number} costs {number + 1000} euros, {padding}." for number in range(first, first + count)
    )


def add_document(api, name, content):
    return api.ok("POST", "/datasets/cases/source-documents", params={"filename": name}, content=content)


def kind_of(call):
    return call["response_format"]["json_schema"]["name"]


def writer(call):
    """Asks the price of the parts in `facts`, and their weight, which only a text with "weighs" can answer."""
    shown = material(call)
    if kind_of(call) == "verdicts":
        part = re.search(r"part \d+", shown["question"])[0]
        is_answered = any(f"{part} weighs" in each["text"].lower() for each in shown["excerpts"])
        reply = {"verdict": {"reason": "As read.", "choice": "answered" if is_answered else "missing"}}
        return chat_reply(json.dumps(reply))
    found = re.findall(r"(Part (\d+) costs (\d+ euros).*?\.)", shown["text"])
    if kind_of(call) == "questions":
        reply = {"questions": [f"What is the weight of part {part}?" for _, part, _ in found]}
    else:
        cases = [
            {"passage": text, "question": f"What does part {n} cost?", "answer": price} for text, n, price in found
        ]
        reply = {"cases": [each for each in cases if each["question"] not in shown["already_asked"]]}
    return chat_reply(json.dumps(reply))


def add_writer(api, serve, behave=writer, items=(), **settings):
    """A dataset `cases`, and a stand-in model whose calls cost $0.00011 each."""
    model = serve(behave)
    api.add_model(model.url, **{"input_price": 1, "output_price": 1} | settings)
    api.add_dataset(list(items))
    return model


def generate(api, **request):
    ended = api.get(f"/generations/{api.post(GENERATIONS, **request)['id']}", wait=600)
    assert ended["status"] != "running", ended
    return ended


def cases_of(api, generation, **query):
    return api.every(f"/generations/{generation['id']}/cases", **query)
