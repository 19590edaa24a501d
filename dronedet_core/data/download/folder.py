"""Fill a folder with a data set, so that it is either whole or not there.

Files gather in a hidden folder beside the target, under hashed names that no reader takes for
data. When all have come they get their real names, and one rename makes the set appear.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import TimeoutError as NothingYet
from multiprocessing.pool import ThreadPool
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from dronedet_core.data.download.open_sets import OPEN_SETS, OpenSet
from dronedet_core.data.download.server import Server
from dronedet_core.errors import InputError
from dronedet_core.files import replacing

GITHUB = "https://raw.githubusercontent.com"
CONNECTIONS = 4
_RECEIPT = ".dronedet-download"  # a line that names the download, then a line for each file
_TICK = 0.25  # the most seconds between two calls of `progress`


@dataclass(frozen=True)
class Progress:
    done: int  # files, with those that an earlier run fetched
    total: int  # 0 until the label files have told
    waiting: str = ""  # why nothing moves, if so


Report = Callable[[Progress], object]


def download(
    name: str,
    out: str | os.PathLike[str],
    *,
    sample: bool = False,
    mirror: str | None = None,
    progress: Report = lambda _: None,
) -> Path:
    """Make `out` hold the set, carrying on from any earlier try. A whole one needs no network.

    `progress` is called in the caller's thread, and may raise to cancel.
    """
    source, out = _open_set(name), Path(out).expanduser().resolve()
    identity = _identity(source, sample)
    if _is_whole(out, identity):
        return out
    _check_free(out, identity, name)
    mirror = (mirror or os.environ.get("DRONEDET_MIRROR") or GITHUB).rstrip("/")
    stage = out.with_name(f".{out.name}.unfinished-{_digest(identity)[:8]}")
    server = Server(f"{mirror}/{source.repository}/{source.commit}/")
    with closing(server), _alone_in(stage, out, progress):
        if not _is_whole(out, identity):  # another download may have finished meanwhile
            _fill(out, _Stage(stage, server, progress), source, sample)
        shutil.rmtree(stage, ignore_errors=True)
    return out


def sample_folder(name: str) -> Path:
    cache = os.environ.get("DRONEDET_CACHE") or user_cache_path("dronedet", appauthor=False)
    return Path(cache).expanduser().resolve() / f"{_open_set(name).name}-sample"


def fetch_sample(
    name: str, progress: Report = lambda _: None, *, mirror: str | None = None
) -> Path:
    """The folder of a set's sample, which is downloaded once and then kept."""
    return download(name, sample_folder(name), sample=True, mirror=mirror, progress=progress)


def stored_sample(name: str) -> Path | None:
    """The sample's folder if all of it is there. Never uses the network."""
    folder = sample_folder(name)
    return folder if _is_whole(folder, _identity(_open_set(name), sample=True)) else None


@dataclass(frozen=True)
class _Stage:
    folder: Path
    server: Server
    progress: Report

    @property
    def tree(self) -> Path:
        return self.folder / ".whole"

    def place(self, path: str) -> Path:
        """Where the file is, or will be."""
        named = self.tree / path  # if a run was killed while it gave files their names
        return named if named.exists() else self.folder / _digest(path)

    def read(self, path: str) -> bytes:
        self.fetch([path], counted=False)
        return self.place(path).read_bytes()

    def fetch(self, paths: list[str], counted: bool = True) -> None:
        lacking = {path for path in paths if not self.place(path).exists()}
        # The threads write nothing, so a cancel need not wait for them.
        with ThreadPool(CONNECTIONS) as pool:
            wanted = [path for path in paths if path in lacking]
            arrivals = pool.imap_unordered(lambda path: (path, self.server.get(path)), wanted)
            while True:
                done, total = (len(paths) - len(lacking), len(paths)) if counted else (0, 0)
                pause = self.server.pause
                waiting = f"Asking the server again in {pause:.0f} s" if pause >= 1 else ""
                self.progress(Progress(done, total, waiting))
                if not lacking:
                    return
                with suppress(NothingYet):
                    path, content = arrivals.next(_TICK)
                    with replacing(self.place(path)) as scratch:
                        scratch.write_bytes(content)
                    lacking.remove(path)


def _fill(out: Path, stage: _Stage, source: OpenSet, sample: bool) -> None:
    identity = _identity(source, sample)
    stage.read("LICENSE")  # one small request shows whether there is a network
    contents = source.contents(stage.read, sample)
    fetched = list(dict.fromkeys(["LICENSE", *contents.fetched]))
    written = contents.written | {"CREDIT.md": source.notice(sample).replace("\n", "\n\n")}
    written[_RECEIPT] = "\n".join([identity, *fetched, *written])
    # A download that has lost files gets those back. The rest, which users may have edited, stay.
    mending = _receipt(out)[:1] == [identity]
    root = out if mending else stage.tree
    fetched = [path for path in fetched if not (mending and (out / path).exists())]
    stage.fetch(fetched)
    for path, text in written.items():
        if path == _RECEIPT or not (root / path).exists():
            with replacing(root / path) as scratch:
                scratch.write_text(text, encoding="utf-8")
    for path in sorted(fetched, key=lambda path: path.endswith(".json")):  # label files last
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        stage.place(path).replace(root / path)
    if not mending:
        _check_free(out, identity, source.name)
        if out.exists():
            shutil.copymode(out, stage.tree)  # a private folder stays private
            out.rmdir()
        stage.tree.rename(out)


@contextmanager
def _alone_in(stage: Path, out: Path, progress: Report) -> Iterator[None]:
    lock = FileLock(f"{stage}.lock", timeout=_TICK)
    while not lock.is_locked:
        try:
            lock.acquire()
        except Timeout:
            progress(Progress(0, 0, "Waiting for another download to this folder"))
        except OSError as error:
            raise InputError(f"{out} cannot be made: {error.strerror}.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def _check_free(out: Path, identity: str, name: str) -> None:
    if not out.exists() or _receipt(out)[:1] == [identity]:
        return
    if not out.is_dir() or any(out.iterdir()):
        raise InputError(f"{out} already holds something else; name a new or empty folder.")
    if out.is_mount() or out == Path.cwd():  # the finished set takes its place
        raise InputError(f"{out} is in use as a folder; name one inside it, such as {out / name}.")


def _is_whole(out: Path, identity: str) -> bool:
    receipt = _receipt(out)
    return receipt[:1] == [identity] and all((out / path).is_file() for path in receipt[1:])


def _receipt(out: Path) -> list[str]:
    try:
        return (out / _RECEIPT).read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return []


def _open_set(name: str) -> OpenSet:
    if name not in OPEN_SETS:
        raise InputError(f"There is no data set {name!r}; choose from {', '.join(OPEN_SETS)}.")
    return OPEN_SETS[name]


def _identity(source: OpenSet, sample: bool) -> str:
    return f"{source.name} {'sample' if sample else 'whole'} {source.commit}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
