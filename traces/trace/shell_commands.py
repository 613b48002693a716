"""The body that a pasted command sends, as a POSIX shell, cmd.exe or PowerShell would hand it over.

Nothing is run. `shlex` knows neither `$'…'`, a continued line nor a here-document, so each shell has a
pattern for the pieces of its words.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

MAX_LENGTH = 1_000_000
JSON_START = re.compile(r'[{"]|\[\s*[\[\]{"]')

_VARIABLE = r"\$(?:\{[^{}\n]{1,200}\}|\([^()\n]{1,200}\)|env:\w+|\w+)"
# The name of a piece's group says how it is quoted.
# A continuation mark may have lost its line break, or gained spaces.
_POSIX = re.compile(
    r"(?P<joint>\\\n)|(?P<gap>(?<!\S)\#.*|\\[ \t]+|[\s|;&<>])|'(?P<plain>[^']*+)'"
    r"|\$'(?P<ansi>(?:[^'\\]++|\\[\s\S])*+)'|\"(?P<double>(?:[^\"\\]++|\\[\s\S])*+)\""
    rf"|(?P<bare>\\.|{_VARIABLE}|[^\s|;&<>'\"\\$]++|[$\\])"
)
_POWERSHELL = re.compile(
    r"(?P<gap>(?<!\S)\#.*|`\s|[\s|;()=])|@'\n(?P<plain>(?:.*+\n)*?)'@|@\"\n(?P<here>(?:.*+\n)*?)\"@"
    r"|'(?P<single>(?:[^']++|'')*+)'|\"(?P<expanded>(?:[^\"`]++|`[\s\S]|\"\")*+)\"|(?P<name>[^\s|;()='\"@]++|@(?!['\"]))"
)
_CMD = re.compile(r'(?P<gap>\s)|"(?P<windows>(?:[^"\\]++|\\[\s\S]|"")*+)"|(?P<name>[^\s"]++)')
# In each kind of piece, what stands for something else.
_ESCAPES = {
    "bare": re.compile(rf"\\(.)|{_VARIABLE}"),
    "double": re.compile(rf'\\\n|\\([$`"\\])|{_VARIABLE}'),
    "document": re.compile(rf"\\\n|\\([$`\\])|{_VARIABLE}"),
    "ansi": re.compile(
        r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U000[0-9a-fA-F]{5}|[0-3]?[0-7]{1,2}|[nrt\\'\"?])"
    ),
    "single": re.compile("'(')"),
    "expanded": re.compile(rf'[`"]([\s\S])|{_VARIABLE}'),
    "here": re.compile(rf"`([\s\S])|{_VARIABLE}"),
    # Browsers double every backslash for cmd.exe, so what the page sent has one.
    "windows": re.compile(r'[\\"](["\\])'),
}
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_IS_POWERSHELL = re.compile(r"(?im)^[^'\"\n]*?\b(?:Invoke-(?:WebRequest|RestMethod)|iwr|irm)\s| `$")
_IS_CMD = re.compile(r'(?m)\A[^\'"]*\^"| \^$| \^"\^?\{| "\{\s*""')
_CARET = re.compile(r'\^\n?([\s\S])|"[^"\n]*+"')
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*(['\"\\]?)(\w+)")
_BODY_FLAG = re.compile(
    r"(?:-[sSLkvNif]*d|--(?:data(?:-raw|-binary|-ascii)?|json|(?:post|body)-data)=?|-[Bb]ody)(.*)", re.S
)
_OBJECT = re.compile(r'\s*\{\s*\\?"')
_ADDRESS = re.compile(r"https?://|/(?:api/|v\d|completion|generate)")


@dataclass
class Command:
    body: str
    address: str = ""
    # The variables in the body that the command does not set. They stay as they were typed.
    unknown: list[str] = field(default_factory=list)


def read_command(text: str) -> Command:
    _check_length(len(text))
    if text.startswith("$ "):
        # A terminal shows this prompt before each further line.
        text = text.replace("\n> ", "\n")
    if _IS_POWERSHELL.search(text):
        shell = _Shell("PowerShell", _POWERSHELL)
    elif _IS_CMD.search(text):
        shell, text = _Shell("cmd.exe", _CMD), _CARET.sub(lambda found: found[1] or found[0], text)
    else:
        shell = _Shell("shell", _POSIX)
    text, document = shell.without_here_document(text)
    words = [word.strip() for word in shell.words(text)]
    flagged = (
        found[1] or following
        for word, following in zip(words, [*words[1:], ""], strict=True)
        if (found := _BODY_FLAG.fullmatch(word))
    )
    body = next(flagged, "")
    if not JSON_START.match(body):
        # The body may be piped in, or be written to a file first.
        body = document or next(filter(_OBJECT.match, words), "") or _refuse(shell.name, body, text)
    if body.startswith('{\\"'):
        # Windows PowerShell needs a second level of quoting for curl.exe.
        body = _ESCAPES["windows"].sub(r"\1", body)
    address = next((word for word in words if " " not in word and _ADDRESS.search(word) and word != body), "")
    # Browsers spell a character beyond U+FFFF as two escapes.
    body = body.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return Command(body, address, [name for name in list(shell.unknown)[:100] if name in body])


def _refuse(shell: str, body: str, text: str) -> str:
    if shell == "PowerShell" and "@{" in text:
        cause = "This PowerShell command builds its body from a hash table. Paste what ConvertTo-Json prints."
    elif body.startswith(("‘", "“")):
        cause = "This command has curly quotes, which no shell reads. Type straight ones, or paste the JSON."
    else:
        cause = f"This {shell} command does not hold its body as JSON. Paste the JSON itself."
    raise ValidationError(cause)


def _check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise ValidationError(f"This command has more than {MAX_LENGTH:,} characters. Paste its body alone.")


class _Shell:
    def __init__(self, name: str, pieces: re.Pattern[str]) -> None:
        self.name, self._pieces = name, pieces
        self.unknown: dict[str, None] = {}
        self._variables: dict[str, str] = {}
        self._expanded = 0

    def without_here_document(self, text: str) -> tuple[str, str]:
        """The command without the lines of its here-document, and their text."""
        lines = text.split("\n")
        ends = {line.strip(): number for number, line in enumerate(lines)}
        for number, line in enumerate(lines):
            if (found := _HERE_DOCUMENT.search(line)) and (end := ends.get(found[2], 0)) > number:
                rest = "\n".join(lines[: number + 1] + lines[end + 1 :])
                # This reads the variables that the command sets.
                list(self.words(rest))
                return rest, self._unquoted(
                    "plain" if found[1] else "document", "\n".join(lines[number + 1 : end])
                )
        return text, ""

    def words(self, text: str) -> Iterator[str]:
        start, pieces = 0, list[str]()
        text += " "
        while start < len(text):
            if (piece := self._pieces.match(text, start)) is None:
                raise ValidationError(
                    f"In this {self.name} command, a quote is left open. It may be cut short, "
                    "or have a quote in its text that is not escaped. Paste the JSON itself."
                )
            start, kind = piece.end(), piece.lastgroup or ""
            if kind not in ("gap", "joint"):
                pieces.append(self._unquoted(kind, piece[kind]))
            elif kind == "gap" and pieces:
                word, pieces = "".join(pieces), []
                name, equals, value = word.partition("=")
                if equals and name.isidentifier():
                    self._variables[name] = value
                yield word

    def _unquoted(self, kind: str, text: str) -> str:
        if kind == "ansi":
            # `\x` and octal escapes are bytes of UTF-8, so the text is unescaped as bytes.
            raw = _ESCAPES[kind].sub(_ansi_escape, text.encode(errors="replace").decode("latin-1"))
            return re.sub("[\x80-\xff]+", lambda run: _decoded(run[0]), raw)
        return _ESCAPES[kind].sub(self._meaning, text) if kind in _ESCAPES else text

    def _meaning(self, escape: re.Match[str]) -> str:
        if not escape[0].startswith("$"):
            return _CONTROLS.get(escape[1], escape[1]) if escape[0].startswith("`") else escape[1] or ""
        if code := re.fullmatch(r"\$\(\[char\](\d{1,5})\)", escape[0]):
            return chr(int(code[1]))
        if (value := self._variables.get(escape[0].strip("${}"))) is None:
            self.unknown[escape[0]] = None
            return escape[0]
        self._expanded += len(value)
        _check_length(self._expanded)
        return value


def _ansi_escape(escape: re.Match[str]) -> str:
    kind, digits = escape[1][0], escape[1][1:]
    if kind in "uU":
        return chr(int(digits, 16)).encode(errors="surrogatepass").decode("latin-1")
    if kind == "x" or kind.isdigit():
        return chr(int(digits, 16) if kind == "x" else int(escape[1], 8))
    return _CONTROLS.get(kind, kind)


def _decoded(run: str) -> str:
    """Firefox writes a letter of Latin-1, such as é, as the one byte of its code point."""
    try:
        return run.encode("latin-1").decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return run
