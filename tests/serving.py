"""A file server on 127.0.0.1 with range requests, tokens, failures and slow replies.

It runs in a process of its own, since rasterio holds Python's lock through some of its requests.
"""

import base64
import json
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote
from urllib.request import ProxyHandler, build_opener

CONTROL = "/.control"


class Server:
    """Serves ``folder``. Use it as a context."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._process = subprocess.Popen([sys.executable, "-S", __file__, str(folder)], stdout=subprocess.PIPE)
        self.host = f"127.0.0.1:{int(self._process.stdout.readline())}"

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._process.kill()
        self._process.communicate()

    def url(self, name):
        return f"http://{self.host}/{name}"

    def reset(self, **rules):
        """Follow new rules, and return the requests since the last call as (method, path, bytes sent).

        ``token`` must be the query, or the user and password. Each reply waits ``delay`` seconds. ``fault`` is "drop",
        "cut" (half of the body) or a status, and strikes ``count`` of the requests that hold ``only``, once ``after``
        of them have been served. ``plain`` gives no ranges, and ``bare`` no ETag.
        """
        with build_opener(ProxyHandler({})).open(self.url(CONTROL[1:]), json.dumps(rules).encode()) as reply:
            return json.load(reply)

    def bytes_sent(self, **rules):
        return sum(size for _, _, size in self.reset(**rules))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *message):
        pass

    def do_POST(self):
        rules = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.requests).encode()
        self.server.requests = []
        self.server.rules = rules
        self.server.seen = 0
        self._reply(200, body)

    def do_GET(self):
        rules = self.server.rules
        path, _, query = self.path.partition("?")
        self.entry = [self.command, path, 0]
        self.server.requests.append(self.entry)
        fault = self._fault(path)
        time.sleep(rules.get("delay", 0))
        file = self.server.folder / unquote(path).lstrip("/")
        user = base64.b64decode(self.headers.get("Authorization", "").partition("Basic ")[2]).decode()
        if fault == "drop":
            self.close_connection = True
        elif isinstance(fault, int):
            self._reply(fault)
        elif rules.get("token") not in (None, query, user):
            self._reply(403)
        elif "prefix=" in query:
            self._list_bucket(file, unquote(re.search("prefix=([^&]*)", query)[1]))
        elif not file.is_file():
            self._reply(404)
        else:
            self._send(file, is_cut=fault == "cut")

    do_HEAD = do_GET

    def _fault(self, path):
        rules = self.server.rules
        if "fault" not in rules or rules.get("only", "") not in f"{self.command} {path}":
            return None
        with self.server.lock:
            self.server.seen += 1
            return rules["fault"] if 0 < self.server.seen - rules.get("after", 0) <= rules.get("count", 1e9) else None

    def _list_bucket(self, bucket, prefix):
        files = [file for file in (bucket / prefix).glob("*") if file.is_file()]
        entry = "<Contents><Key>{}</Key><Size>{}</Size></Contents>"
        keys = "".join(entry.format(prefix + file.name, file.stat().st_size) for file in files)
        self._reply(200, f"<ListBucketResult><Prefix>{prefix}</Prefix>{keys}</ListBucketResult>".encode())

    def _send(self, file, is_cut):
        size = file.stat().st_size
        headers = {} if self.server.rules.get("bare") else {"ETag": f'"{file.stat().st_mtime_ns}"'}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        is_part = wanted and not self.server.rules.get("plain")
        start = int(wanted[1]) if is_part else 0
        end = min(int(wanted[2] or size) + 1, size) if is_part else size
        if is_part:
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        if self.command == "HEAD":
            self._reply(200, headers=headers, length=size)
            return
        with file.open("rb") as stream:
            stream.seek(start)
            body = stream.read((end - start) // 2 if is_cut else end - start)
        self.entry[2] = len(body)
        self._reply(206 if is_part else 200, body, headers, end - start)
        self.close_connection = is_cut

    def _reply(self, status, body=b"", headers=None, length=None):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(body) if length is None else length}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.lock = threading.Lock()
        self.requests = []
        self.rules = {}

    def handle_error(self, request, client_address):
        """A client may hang up on a reply that it no longer wants."""


if __name__ == "__main__":
    listener = Listener(Path(sys.argv[1]))
    print(listener.server_port, flush=True)
    listener.serve_forever()
