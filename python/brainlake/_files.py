"""File objects for `vfs.open`, and text to and from the bytes of files."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import IO, Any

from brainlake.errors import BadQueryParameterError, ReadOnlyError, ValidationRefusedError

_PIECE = 2**20
# The encodings that open a file with a byte-order mark, and what follows the mark.
_MARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


def _refuse(message: str, help: str, error: type[Any] = BadQueryParameterError) -> Exception:
    refusal: Exception = error(f"{message}; {help}", help=help)
    return refusal


def _codec(encoding: Any) -> str:
    try:
        "-".encode(encoding := "utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError):
        raise _refuse(f"{encoding!r} is not an encoding", 'give one such as "utf-8"') from None
    return codecs.lookup(encoding).name


def _check_append(encoding: Any) -> None:
    if bare := _MARKED.get(_codec(encoding)):
        raise _refuse(f"an append in {encoding} would repeat the byte-order mark", f"use {bare}")


def decode(content: bytes, encoding: Any) -> str:
    try:
        return content.decode(_codec(encoding))
    except UnicodeError as cause:
        raise _refuse(f"the file is not in {encoding}: {cause}", "read it as bytes") from None


def _is_buffer(data: Any) -> bool:
    try:
        memoryview(data).release()
    except TypeError:
        return False
    return True


def _encoded(pieces: Iterable[Any], encoding: Any) -> Iterator[bytes]:
    encoder, is_text = codecs.getincrementalencoder(_codec(encoding))(), False
    for piece in pieces:
        if isinstance(piece, str):
            try:
                piece, is_text = encoder.encode(piece), True
            except UnicodeError as cause:
                message = f"the text cannot be encoded: {cause}"
                raise _refuse(message, "give bytes", ValidationRefusedError) from None
        elif not _is_buffer(piece):
            message = f"a file cannot hold a {type(piece).__name__}"
            raise _refuse(message, "give bytes, text, a file object or an iterable of pieces")
        elif encoding is not None:
            raise _refuse("an encoding applies only to text", "leave it out for bytes")
        yield bytes(piece)
    if is_text:
        yield encoder.encode("", final=True)


def _read_out(file: Any) -> Iterator[Any]:
    while piece := file.read(_PIECE):
        yield piece


def encode(data: Any, encoding: Any, append: bool) -> bytes | Iterator[bytes]:
    """Return the bytes of a file's `data`: whole if it is at hand, or else in pieces."""
    if append:
        _check_append(encoding)
    if hasattr(data, "read"):
        return _encoded(_read_out(data), encoding)
    if (
        isinstance(data, Iterable)
        and not isinstance(data, str | dict | set)
        and not _is_buffer(data)
    ):
        return _encoded(data, encoding)
    return b"".join(filter(None, _encoded([data], encoding)))


class _Reader(io.RawIOBase):
    mode = "rb"

    def __init__(self, name: str, contents: Any) -> None:
        self.name, self._contents = name, contents
        self._position: int = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def _take(self, length: int | None) -> bytes:
        content: bytes = self._contents.read(self._position, length)
        self._position += len(content)
        return content

    def readall(self) -> bytes:
        return self._take(None)

    def readinto(self, buffer: Any) -> int:
        content = self._take(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        size: int = self._contents.size
        starts = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: size}
        if whence not in starts or starts[whence] + offset < 0:
            raise _refuse(f"there is no position {offset} from {whence}", "seek within the file")
        self._position = starts[whence] + offset
        return self._position

    def close(self) -> None:
        self._contents = None  # It holds history back, as a View does.
        super().close()


class _Writer(io.BufferedIOBase):
    """Commits on closing, unless a write has failed or its `with` block has."""

    mode = "wb"

    def __init__(self, name: str, draft: Any) -> None:
        self.name, self._draft, self._position = name, draft, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, content: Any) -> int:
        if self.closed:
            raise ValueError("write to closed file")
        piece = content if type(content) is bytes else bytes(memoryview(content))
        try:
            self._draft.push(piece)
        except BaseException:
            self.discard()
            raise
        self._position += len(piece)
        return len(piece)

    def discard(self) -> None:
        self._draft = None
        self.close()

    def close(self) -> None:
        draft, self._draft = self._draft, None
        super().close()
        if draft is not None:
            draft.commit()

    def __exit__(self, kind: object, *_: object) -> None:
        self.close() if kind is None else self.discard()


class _TextWriter(io.TextIOWrapper):
    def __exit__(self, kind: object, *_: object) -> None:
        writer: Any = self.buffer
        self.close() if kind is None else writer.discard()


def open_file(
    vfs: Any,
    path: str,
    mode: Any = "rb",
    *,
    as_of: Any = None,
    encoding: Any = None,
    newline: Any = None,
    **options: Any,
) -> IO[Any]:
    if mode not in [action + form for action in "rwax" for form in ("", "t", "b")]:
        raise _refuse(
            f"the mode cannot be {mode!r}", 'give "r", "w", "a" or "x", with "b" for bytes'
        )
    reads, is_text = mode[0] == "r", "b" not in mode
    idle = dict(options) if reads else {"as_of": as_of}
    idle |= {} if is_text else {"encoding": encoding, "newline": newline}
    if unused := [name for name, value in idle.items() if value is not None]:
        raise _refuse(f"{unused[0]} does not apply in the mode {mode!r}", "leave it out")
    if newline not in (None, "", "\n", "\r", "\r\n"):
        raise _refuse(f"newline cannot be {newline!r}", "give what the built-in open takes")
    text, encoding = io.TextIOWrapper if reads else _TextWriter, _codec(encoding)
    if mode[0] == "a":
        _check_append(encoding)
    file: Any
    if reads:
        file = io.BufferedReader(_Reader(path, vfs._contents(path, as_of)), _PIECE)
    elif hasattr(vfs, "_draft"):
        draft = vfs._draft(path, append=mode[0] == "a", exclusive=mode[0] == "x", **options)
        file = _Writer(path, draft)
        if encoding in _MARKED:
            # TextIOWrapper leaves the mark out of a file that cannot seek.
            file.write("\ufeff".encode(encoding := _MARKED[encoding]))
    else:
        raise _refuse("a View's files cannot be written", "use the brain's vfs", ReadOnlyError)
    opened: IO[Any] = text(file, encoding=encoding, newline=newline) if is_text else file
    return opened
