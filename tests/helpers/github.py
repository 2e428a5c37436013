"""A local server that answers as GitHub's REST documentation says, for the calls that the comment makes."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "test-token-0123456789"
REPOSITORY = "owner/name"
ACTIONS = "github-actions[bot]"


class FakeGitHub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.login = "release-bot"
        self.comments, self.pulls, self.requests = [], [], []
        self.interruptions = []
        """(method, status, headers, body): each is given once, in place of the next answer to that method."""

    def add(self, login, body):
        self.comments.append({"id": 1000 + len(self.comments), "user": login and {"login": login}, "body": body})
        return self.comments[-1]

    @property
    def writes(self):
        return [method for method, _ in self.requests if method != "GET"]

    def answer(self, method, target, headers, body):
        self.requests.append((method, target))
        if self.interruptions and self.interruptions[0][0] == method:
            return self.interruptions.pop(0)[1:]
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        path = urlsplit(target).path.replace("/repositories/1/", f"/repos/{REPOSITORY}/")
        comments = f"/repos/{REPOSITORY}/issues/7/comments"
        if path == "/user" and self.login.endswith("[bot]"):
            return 403, {}, {"message": "Resource not accessible by integration"}
        if path == "/user":
            return 200, {}, {"login": self.login}
        if method == "GET" and path in (comments, f"/repos/{REPOSITORY}/pulls"):
            return self._page(target, self.comments if path == comments else self.pulls)
        if body and len(body["body"]) > 65536:
            return 422, {}, {"message": "Validation Failed"}
        if method == "POST" and path == comments:
            return 201, {}, self.add(self.login, body["body"])
        if method == "PATCH" and (found := re.fullmatch(rf"/repos/{REPOSITORY}/issues/comments/(\d+)", path)):
            comment = self.comments[int(found[1]) - 1000]
            comment.update(body)
            return 200, {}, comment
        return 404, {}, {"message": "Not Found"}

    def _page(self, target, items):
        query = parse_qs(urlsplit(target).query)
        size, page = min(int(query.get("per_page", [30])[0]), 100), int(query.get("page", [1])[0])
        path = urlsplit(target).path.replace(f"/repos/{REPOSITORY}/", "/repositories/1/")
        link = f'<{self.url}{path}?per_page={size}&page={page + 1}>; rel="next"'
        return 200, {"Link": link} if page * size < len(items) else {}, items[(page - 1) * size : page * size]


class _Handler(BaseHTTPRequestHandler):
    def _respond(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body = self.server.answer(self.command, self.path, self.headers, sent and json.loads(sent))
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = _respond

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with FakeGitHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
