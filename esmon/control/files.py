"""Files in a folder that others can write to: they appear whole, and no link is followed."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter
from pathlib import Path

# O_NONBLOCK keeps a FIFO planted under one of our names from hanging the caller.
_CAREFUL = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)
READ_LIMIT = 1 << 20
type Content = bytes | Callable[[BufferedWriter], object]  # or a function that streams it, for a large file


class Folder:
    """`root`, which the user named and may be a link, or its sub-folder `child`, which may not."""

    def __init__(self, root: Path, child: str | None = None) -> None:
        self.path = root / child if child else root
        self._is_child = child is not None

    def read(self, name: str) -> bytes | None:
        """The file's last READ_LIMIT bytes, or None if it is absent."""
        try:
            with self._opened() as folder, _plain_file(folder, name, os.O_RDONLY) as file:
                return os.pread(file, READ_LIMIT, max(0, os.fstat(file).st_size - READ_LIMIT))
        except FileNotFoundError:
            return None

    def replace(self, name: str, data: Content) -> None:
        with self._staged(name, data) as (folder, draft):
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)

    def create(self, name: str, data: bytes) -> bool:
        """Write `name` unless it exists. Of several who try at once, one gets True."""
        if os.path.lexists(self.path / name):
            return False
        with self._staged(name, data) as (folder, draft):
            try:
                os.link(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            except FileExistsError:
                return False
            except OSError as error:
                if error.errno not in _NO_HARD_LINKS:
                    raise
                # Mounted buckets and SMB shares: whole still, but the last of two at once wins.
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            return True

    def append(self, name: str, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        with self._opened(create=True) as folder, _plain_file(folder, name, flags) as file:
            _write_all(file, data)

    def remove(self, name: str) -> bool:
        with suppress(FileNotFoundError), self._opened() as folder:
            os.unlink(name, dir_fd=folder)
            return True
        return False

    def rename(self, name: str, new_name: str) -> None:
        with self._opened() as folder:
            os.replace(name, new_name, src_dir_fd=folder, dst_dir_fd=folder)

    def take(self, name: str) -> bytes | None:
        """Remove `name` and return what it held at that very moment, or None if it is absent."""
        draft = _draft_of(name)
        try:
            self.rename(name, draft)
        except FileNotFoundError:
            return None
        try:
            return self.read(draft)
        finally:
            self.remove(draft)

    def remove_drafts(self, name: str) -> None:
        """Remove what a killed writer of `name` left half-written."""
        for draft in self.path.glob(f".{name}.*.tmp"):
            self.remove(draft.name)

    @contextmanager
    def _opened(self, create: bool = False) -> Iterator[int]:
        """Opening the folder also defeats NFS's cached "no such file".

        By nfs(5), an open fetches fresh attributes, and a folder's new mtime drops its cached look-ups.
        """
        if create and self._is_child:
            with suppress(FileExistsError):
                os.mkdir(self.path)
        folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | (_CAREFUL if self._is_child else 0))
        try:
            yield folder
        finally:
            os.close(folder)

    @contextmanager
    def _staged(self, name: str, data: Content) -> Iterator[tuple[int, str]]:
        draft = _draft_of(name)
        with self._opened(create=True) as folder:
            try:
                with _plain_file(folder, draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
                    _write_all(file, data)
                    os.fsync(file)
                yield folder, draft
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)


def is_absent(path: Path) -> bool:
    """Whether it is surely not there. `Path.exists` would also deny a file that the disk fails to show."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


@contextmanager
def _plain_file(folder: int, name: str, flags: int) -> Iterator[int]:
    file = os.open(name, flags | _CAREFUL, 0o666, dir_fd=folder)
    try:
        if not stat.S_ISREG(os.fstat(file).st_mode):
            raise OSError(errno.EINVAL, "Not a plain file", name)
        yield file
    finally:
        os.close(file)


def _draft_of(name: str) -> str:
    return f".{name}.{os.urandom(6).hex()}.tmp"


def _write_all(file: int, data: Content) -> None:
    with open(file, "wb", closefd=False) as stream:
        if isinstance(data, bytes):
            stream.write(data)
        else:
            data(stream)
