"""A package index on loopback, for real uv to resolve and install from."""

import base64
import functools
import hashlib
import http.server
import json
import threading
import zipfile

from support.environments import write


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Index:
    def __init__(self, folder):
        self.folder = folder
        self.credentials = None
        self.requests = []
        self.logins = set()
        self.dates = {}
        self.on_request = lambda path: None
        self.offers_metadata = False
        folder.mkdir(parents=True, exist_ok=True)
        index = self

        class Handler(http.server.SimpleHTTPRequestHandler):
            def send_head(self):
                index.requests.append(self.path)
                index.on_request(self.path)
                # Its unit is a second, and tests publish faster.
                del self.headers["If-Modified-Since"]
                if login := self.headers["Authorization"]:
                    index.logins.add(base64.b64decode(login.split()[1]).decode())
                expected = (
                    index.credentials and "Basic " + base64.b64encode(index.credentials.encode()).decode()
                )
                if expected and self.headers["Authorization"] != expected:
                    self.send_response(401)
                    self.send_header("WWW-Authenticate", 'Basic realm="index"')
                    self.send_header("Content-Length", "0")
                    return self.end_headers()
                return super().send_head()

            def log_message(self, *arguments):
                pass

        handler = functools.partial(Handler, directory=folder)
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def publish(self, path):
        files = [f for f in sorted(path.parent.iterdir()) if f.name.endswith((".whl", ".tar.gz"))]
        links = (
            f'<a href="{f.name}#sha256={sha256(f)}"'
            + (' data-core-metadata="true"' if f.with_name(f"{f.name}.metadata").exists() else "")
            + (f' data-upload-time="{self.dates[f]}T12:00:00Z"' if f in self.dates else "")
            + f">{f.name}</a>"
            for f in files
        )
        page = "\n".join(links)
        if "astral" in path.relative_to(self.folder).parts:  # It answers in JSON, whatever was asked for.
            listed = [{"filename": f.name, "url": f.name, "hashes": {"sha256": sha256(f)}} for f in files]
            page = json.dumps({"meta": {"api-version": "1.1"}, "name": path.parent.name, "files": listed})
        write(path.parent / "index.html", page)
        return path

    def wheel(
        self,
        name,
        version,
        files=None,
        requires=(),
        under="simple",
        tag="py3-none-any",
        headers=(),
        date=None,
    ):
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers]
        files = {
            **(files or {f"{module}/__init__.py": ""}),
            f"{info}/METADATA": "\n".join(metadata + [f"Requires-Dist: {r}" for r in requires]) + "\n",
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        path = write(self.folder / under / name / f"{module}-{version}-{tag}.whl", b"")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in files.items():
                archive.writestr(member, content)
        if self.offers_metadata:
            write(path.with_name(f"{path.name}.metadata"), files[f"{info}/METADATA"])
        if date:
            self.dates[path] = date
        return self.publish(path)

    def torch(self, version, cuda, vision=None, under="simple", requires=()):
        source = f"__version__ = {version!r}\ncuda = {cuda!r}\n"
        wheel = self.wheel(
            "torch", version, {"torch/__init__.py": "", "torch/version.py": source}, requires, under=under
        )
        if vision:
            self.wheel("torchvision", vision, requires=[f"torch=={version.split('+')[0]}"], under=under)
        return wheel
