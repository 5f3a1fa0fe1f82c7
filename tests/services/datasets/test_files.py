"""Files, and documents as items."""

import hashlib
import json
import random

from tests.support.production import gateway
from tests.support.stand_ins import verdicts


def upload(api, content, path="/files", **query):
    return api.ok("POST", path, content=content, params=query)


def test_a_file_is_stored_once_and_comes_back_as_a_download(api, server):
    content = b"<script>alert(1)</script>" + random.Random(1).randbytes(2 * 2**20 + 5)
    file = upload(api, content, filename='ça "va".html')

    assert (file["id"], file["size"]) == ("file_" + hashlib.sha256(content).hexdigest(), len(content))
    assert upload(api, iter([content[:9], content[9:]]), filename="copy") == file
    assert api.every("/files") == [file]
    response = api.send("GET", f"/files/{file['id']}/content")
    assert (response.content, response.headers["content-type"]) == (content, "application/octet-stream")
    assert response.headers["content-disposition"] == "attachment; filename*=UTF-8''%C3%A7a%20%22va%22.html"
    assert response.headers["x-content-type-options"] == "nosniff"
    server.new_environment().refused(404, "GET", f"/files/{file['id']}/content")
    api.delete(f"/files/{file['id']}")
    api.refused(404, "GET", f"/files/{file['id']}")


def test_what_is_no_file_is_refused(api):
    assert "empty" in api.refused(422, "POST", "/files", content=b"")["detail"]
    assert "form" in api.refused(422, "POST", "/files", files={"file": b"x"})["detail"]
    api.post("/datasets", name="cases", item_schema={"properties": {"input": {"required": ["scan"]}}})
    assert "scan" in api.refused(422, "POST", "/datasets/cases/documents", content=b"x")["detail"]
    assert api.every("/files") == []


def test_the_agent_reads_a_document_and_the_judge_sees_its_id(api, serve):
    agent = serve(lambda call: {"output": len(gateway(call, "GET", f"/files/{call['input']['scan']}").content)})
    judge = serve(lambda call: verdicts(fair=True))
    api.add_model(judge.url)
    config = {"model": "judge", "criteria": [{"name": "fair", "rubric": "It is fair."}]}
    api.add_eval(agent.url, [], [{"name": "judged", "kind": "ai_judge", "config": config}])
    item = upload(api, b"the card's text", "/datasets/cases/documents", filename="card.txt", field="scan")

    [run] = api.runs(api.run())

    assert (run["output"], run["outcome"], item["metadata"]) == (15, "passed", {"filename": "card.txt"})
    assert item["input"]["scan"] in json.dumps(judge.calls)
    assert "the card's text" not in json.dumps(judge.calls)
