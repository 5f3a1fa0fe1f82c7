"""The HTTP API as tests call it: plain requests, and short cuts for the usual set-up."""

import json
from urllib.parse import urlsplit

import httpx

EXACT = {"name": "right", "kind": "reference", "config": {"fields": "all"}}
PASSWORD = "a long password"
# The server closes a connection that has been idle for 5 s, and a request sent just then would be lost.
CLIENT = {"trust_env": False, "verify": False, "limits": httpx.Limits(max_connections=100, keepalive_expiry=2)}


class Api:
    def __init__(self, url, token):
        self.url, self.token = url, token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=900, **CLIENT)

    def send(self, method, path, body=None, **options):
        """The raw response, whatever its status."""
        if body is not None:
            headers = {"Content-Type": "application/json", **options.pop("headers", {})}
            options |= {"content": json.dumps(body), "headers": headers}
        return self.http.request(method, path, **options)

    def ok(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def refused(self, status, method, path, body=None, **options):
        """The problem that a request is refused with."""
        response = self.send(method, path, body, **options)
        assert response.status_code == status, f"{method} {path}: {response.status_code} {response.text}"
        assert response.headers["content-type"] == "application/problem+json"
        return response.json()

    def get(self, path, /, **query):
        return self.ok("GET", path, params=query or None)

    def post(self, path, /, **body):
        return self.ok("POST", path, body)

    def put(self, path, /, **body):
        return self.ok("PUT", path, body)

    def patch(self, path, /, **body):
        return self.ok("PATCH", path, body)

    def delete(self, path, /):
        return self.ok("DELETE", path)

    def every(self, path, /, **query):
        """All items of a list, through every page."""
        query, found = {"limit": 1000, **query}, []
        while True:
            page = self.get(path, **query)
            found += page["items"]
            if page["next"] is None:
                return found
            query["cursor"] = page["next"]

    def as_role(self, role):
        return Api(self.url, self.post("/tokens", name=role, role=role)["token"])

    def add_agent(self, url, name="agent", target=None, **version):
        self.post("/agents", name=name)
        return self.add_version(url, name, target, **version)

    def add_version(self, url, name="agent", target=None, **version):
        return self.post(f"/agents/{name}/versions", target={"kind": "http", "url": url, **(target or {})}, **version)

    def add_dataset(self, items, name="cases", **settings):
        self.post("/datasets", name=name, **settings)
        for start in range(0, len(items), 10_000):
            self.post(f"/datasets/{name}/items", items=items[start : start + 10_000])

    def add_model(self, api_base, name="judge", model="openai/stand-in", **settings):
        return self.post("/models", name=name, model=model, api_base=api_base, **settings)

    def add_eval(self, url, items, evaluators=(EXACT,), version=None, **settings):
        """An agent `agent`, a dataset `cases` and an eval `answers`."""
        self.add_agent(url, **(version or {}))
        self.add_dataset(items)
        names = [self.post("/evaluators", **evaluator)["name"] for evaluator in evaluators]
        return self.post("/evals", name="answers", agent="agent", dataset="cases", evaluators=names, **settings)

    def start(self, name="answers", **options):
        return self.post(f"/evals/{name}/experiments", **options)["id"]

    def wait(self, experiment_id):
        experiment = self.get(f"/experiments/{experiment_id}", wait=600)
        assert experiment["status"] != "running", experiment
        return experiment

    def run(self, name="answers", **options):
        return self.wait(self.start(name, **options))

    def runs(self, experiment, **query):
        return self.every(f"/experiments/{experiment['id']}/runs", **query)


def numbered(count):
    """Items that an agent passes by echoing its input."""
    return [{"input": number, "expected": number} for number in range(count)]


def etag(api, path):
    return api.send("GET", path).headers["ETag"]


def finished(api, experiment_id):
    return api.get(f"/experiments/{experiment_id}")["summary"]["finished"]


class Browser(httpx.Client):
    """What the pages send, without a browser."""

    def __init__(self, url):
        super().__init__(base_url=f"{url}/api/v1", headers={"X-Requested-With": "test"}, **CLIENT)

    def use(self, route, url, **body):
        return self.post(f"/session/{route}", json={"link": urlsplit(url).path.rpartition("/")[2], **body})

    def join(self, admin, role, email, password=PASSWORD):
        self.params = {"environment": admin.get("/me")["environment"]}
        return self.use("join", admin.post("/invitations", name="x", role=role)["url"], email=email, password=password)
