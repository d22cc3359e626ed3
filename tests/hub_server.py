"""A stand-in for the Hugging Face Hub on the loopback interface, serving folders as datasets."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

_INFO = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/revision/([^/]+))?")
_TREE = re.compile(r"/api/datasets/([^/]+/[^/]+)/tree/([^/]+)")
_FILE = re.compile(r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


def _sha(data):
    return hashlib.sha1(data).hexdigest()


class HubServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}  # (name, revision or commit) -> (commit, {file: bytes})
        self.sent = []  # The file and first byte of each download.
        self.refused, self.cut_once = set(), set()

    def publish(self, name, folder, revision="main"):
        paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
        files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        commit = _sha(repr(files).encode())
        self.commits[name, revision] = self.commits[name, commit] = commit, files
        return f"hf://datasets/{name}"

    @property
    def downloaded(self):
        return sorted(file for file, _ in self.sent)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        match = _INFO.fullmatch(path) or _TREE.fullmatch(path) or _FILE.fullmatch(path)
        found = match and self.server.commits.get((match[1], unquote(match[2] or "main")))
        if not found:
            return self._reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        commit, files = found
        if match.re is _FILE:
            return self._send_file(unquote(match[3]), commit, files)
        tree = [
            {"type": "file", "path": file, "size": len(data), "oid": _sha(data)}
            for file, data in files.items()
        ]
        document = tree if match.re is _TREE else {"id": match[1], "sha": commit}
        return self._reply(200, json.dumps(document).encode(), {})

    do_HEAD = do_GET

    def log_message(self, *_):
        pass

    def _send_file(self, file, commit, files):
        if file in self.server.refused:
            return self._reply(403, b"", {})
        data, first = files[file], int(self.headers.get("Range", "bytes=0-")[6:].split("-")[0])
        headers = {"X-Repo-Commit": commit, "ETag": f'"{_sha(data)}"'}
        if first:
            headers["Content-Range"] = f"bytes {first}-{len(data) - 1}/{len(data)}"
        is_cut = self.command == "GET" and file in self.server.cut_once
        if self.command == "GET":
            self.server.sent.append((file, first))
            self.server.cut_once.discard(file)
        return self._reply(206 if first else 200, data[first:], headers, is_cut)

    def _reply(self, status, body, headers, is_cut=False):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if is_cut else body)
