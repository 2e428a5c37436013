"""A package index of toy wheels, served on this machine.

On Linux `user` calls the function `area` in the library of `shape`, which some releases of `shape` lack. Elsewhere both
are pure Python.
"""

import contextlib
import functools
import hashlib
import http.server
import threading

from helpers import native, packages

LINUX = "py3-none-manylinux_2_17_x86_64"
_OPEN = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), {!r}), os.RTLD_NOW)\n"


class Index:
    def __init__(self, folder):
        self.folder = folder
        self.url = None
        self.requests = []
        self._whole = native.elf(folder / "build/whole.so", "int area() {}", "-nostdlib", soname="libshape.so.1")
        self._broken = native.elf(folder / "build/broken.so", "int other() {}", "-nostdlib", soname="libshape.so.1")

    def add(self, path, name, *, yanked=False):
        page = self.folder / "simple" / name / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        mark = ' data-yanked=""' if yanked else ""
        with page.open("a") as links:
            links.write(f'<a href="../../files/{path.name}#sha256={digest}"{mark}>{path.name}</a>\n')
        return path

    def wheel(self, name, version="1.0", files=None, tag="py3-none-any", requires=(), *, yanked=False):
        files = files or {f"{name}/__init__.py": ""}
        return self.add(packages.wheel(self.folder / "files", name, files, tag, version, requires), name, yanked=yanked)

    def sdist(self, name, version="1.0"):
        """Building it leaves the file `built` in the index's folder."""
        files = {
            f"{name}-{version}/PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n",
            f"{name}-{version}/setup.py": f"open({str(self.folder / 'built')!r}, 'w')",
        }
        return self.add(packages.tarball(self.folder / "files" / f"{name}-{version}.tar.gz", files), name)

    def shape(self, version, *, works, name="shape", elsewhere=True, **options):
        files = {f"{name}/__init__.py": _OPEN.format("libshape.so.1")}
        files[f"{name}/libshape.so.1"] = self._whole if works else self._broken
        if elsewhere:
            self.wheel(name, version, **options)
        return self.wheel(name, version, files, LINUX, **options)

    def user(self, version="1.0", *, name="user", of="shape", requires=None, needs_area=True):
        source = "int area(); int use() { return area(); }" if needs_area else ""
        rpath = f"$ORIGIN/../{of}"
        library = native.elf(self.folder / "build/user.so", source, "-nostdlib", needs=[self._whole], rpath=rpath)
        files = {f"{name}/__init__.py": _OPEN.format(f"lib{name}.so"), f"{name}/lib{name}.so": library}
        requires = [of] if requires is None else requires
        self.wheel(name, version, requires=requires)
        return self.wheel(name, version, files, LINUX, requires)


@contextlib.contextmanager
def serving(folder):
    index = Index(folder)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            index.requests.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        index.url = f"http://127.0.0.1:{server.server_port}/simple"
        try:
            yield index
        finally:
            server.shutdown()
