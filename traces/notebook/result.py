"""The trace that a notebook holds, whether it was made here or on a site."""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import asdict, astuple

from inference.errors import HeatmapError, InvalidInput
from inference.fields import fields_of
from inference.format.answer_fields import AnswerFields, read_fields
from inference.format.archive import MAX_ANSWER_BYTES, MAX_ANSWERS, KeptAnswer, Saved
from inference.format.export import to_document
from inference.format.lazy import part_chunks
from inference.format.parts import encoded_chunks, pack_chunks
from inference.format.table import token_columns, token_rows
from inference.format.trace import Trace
from inference.params import Params
from inference.questions import TABLE, Entry, shape_of
from inference.questions.parts import PartQuery, PartQuestion
from inference.requests import Request
from traces.local.files import write_files
from traces.notebook.origins import Local, Origin, Remote, ask
from traces.notebook.progress import progress_bar
from traces.notebook.values import as_json, pandas
from traces.render.facts import caption, counted, default_title
from traces.render.offline import offline_html

if TYPE_CHECKING:
    from pandas import DataFrame

FRAME_HEIGHT = 760
# `attention` is the stored probe.
_METHOD_NAMES = {"attention": "attention_matrix"}
# Whole numbers stay whole beside unknown ones.
_COLUMN_TYPES = dict.fromkeys(("step", "token_id", "rank"), "Int64") | dict.fromkeys(
    ("probability", "logprob", "entropy"), "float64"
)


@dataclass
class _Context:
    """What a trace carries beside its fields, and so outside its comparisons and its pickle."""

    origin: Origin = field(default_factory=Local)
    title: str | None = None
    # Those that files can carry, by their encoded question, oldest first.
    answers: dict[bytes, KeptAnswer] = field(default_factory=dict)


class NotebookTrace(Trace, frozen=True, dict=True):
    """A trace that draws itself when it is a cell's last value.

    Each question of the API is a method with the route's parameters, such as `influence(step=0)`.
    """

    request: Request | None = None

    @property
    def text(self) -> str:
        """The continuation alone."""
        return self.info.text

    @property
    def id(self) -> str | None:
        """Its id on the site that it is from. Like `url`, it is None for a trace that was made here."""
        return origin.id if isinstance(origin := self._context.origin, Remote) else None

    @property
    def url(self) -> str | None:
        return origin.url if isinstance(origin := self._context.origin, Remote) else None

    @property
    def manage_key(self) -> str | None:
        """What makes its holder the owner, if it was made or published through this connection."""
        origin = self._context.origin
        return origin.client.manage_keys.get(origin.id) if isinstance(origin, Remote) else None

    def to_dict(self) -> dict[str, Any]:
        """The content of trace.json, in schema 2.0.0."""
        return to_document(self)

    def to_dataframe(self) -> "DataFrame":
        """The columns of tokens.csv, with a row for each token. A prompt token has no `step`."""
        columns = token_columns(self.info)
        rows = list(token_rows(self.prompt_tokens, self.steps, lambda token: token.token, columns))
        return pandas().DataFrame(rows, columns=columns).astype(_COLUMN_TYPES)

    def fields(self) -> AnswerFields:
        """Each value of a JSON answer or a tool call, with its steps and its probability."""
        return read_fields(self)

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the same files as `heatmap trace --out`, and return their paths."""
        return write_files(Path(folder).expanduser(), self._saved())

    def _repr_html_(self) -> str:
        saved = self._saved()
        return framed(offline_html(self, saved.title or "", saved.answers), "Token heatmap", self.url)

    def __repr__(self) -> str:
        at = f" at {self.url}" if self.url else ""
        return f"<Trace of {counted(len(self.steps), 'token')}{at}, {caption(self.info)}: {self.text!r}>"

    @cached_property
    def _context(self) -> _Context:
        return _Context()

    @classmethod
    def _of(cls, saved: Saved, origin: Origin) -> "NotebookTrace":
        made = cls(**asdict(saved.trace), request=saved.request)
        answers = {msgspec.json.encode(answer.question): answer for answer in saved.answers}
        vars(made)["_context"] = _Context(origin, saved.title, answers)
        return made

    def _saved(self) -> Saved:
        """With the newest answers, as many as an archive may hold."""
        answers: list[KeptAnswer] = []
        size = 0
        for answer in reversed(self._context.answers.values()):
            if len(answers) < MAX_ANSWERS and size + len(answer.json) <= MAX_ANSWER_BYTES:
                answers.append(answer)
                size += len(answer.json)
        title = self._context.title or default_title(self.info.params or Params())
        return Saved(Trace(*astuple(self)[:-1]), title, self.request, answers[::-1])

    def _ask(self, entry: Entry, others: tuple[Any, ...], given: dict[str, Any]) -> Any:
        if not all(isinstance(other, NotebookTrace) for other in others):
            raise InvalidInput.of("other", f"other must be a trace; found {type(others[0]).__name__}.")
        query = entry.question.read_query(as_json(given))
        if issubclass(entry.question, PartQuestion) and getattr(self, entry.question.part) is not None:
            return self._stored_range(entry.question, query)
        with progress_bar() as on_progress:
            value = ask(entry, query, [(each, each._context.origin) for each in (self, *others)], on_progress)
        if entry.exported:
            self._keep(entry, query, value)
        return value

    def _stored_range(self, kind: type[PartQuestion], query: PartQuery) -> Any:
        blob = pack_chunks(encoded_chunks(getattr(self, kind.part)))
        end = len(self.tokens) if query.end is None else query.end
        chunks = part_chunks(blob, kind.part, query.start or 0, end)
        return msgspec.json.decode(b"".join(chunks), type=kind.answer_type)

    def _keep(self, entry: Entry, query: Any, value: Any) -> None:
        # A site can find the messages of a trace from 1.0.0, which this process cannot.
        with suppress(HeatmapError):
            question = entry.question.from_query(query, self)
            if not entry.takes_served:
                list(question.dimensions(value, shape_of(self)))
            answer = KeptAnswer(question, msgspec.Raw(msgspec.json.encode(value)))
            self._context.answers[msgspec.json.encode(question)] = answer


def framed(page: str, title: str, url: str | None) -> str:
    """A frame keeps the page's styles and scripts apart from the notebook's."""
    frame = (
        f'<iframe title="{title}" sandbox="allow-scripts allow-downloads" width="100%" '
        f'height="{FRAME_HEIGHT}" style="border: 0" srcdoc="{escape(page)}"></iframe>'
    )
    link = f'<p><a href="{escape(url)}" target="_blank" rel="noopener">{escape(url)}</a></p>' if url else ""
    return frame + link


def _method(entry: Entry, name: str) -> Callable[..., Any]:
    """A question as a method, with the signature and help that its route has. Its `b` is `other`."""
    declared = {
        key: each for key, each in fields_of(entry.question.query_type).items() if key not in ("a", "b")
    }
    kind = inspect.Parameter
    parameters = [kind(key, kind.POSITIONAL_OR_KEYWORD) for key in ("self", "other")[: entry.traces]] + [
        kind(key, kind.KEYWORD_ONLY, default=kind.empty if each.is_required else each.default)
        for key, each in declared.items()
    ]
    signature = inspect.Signature(parameters, return_annotation=entry.question.answer_type)

    def method(*arguments: Any, **named: Any) -> Any:
        given = signature.bind(*arguments, **named).arguments
        self, *others = (given.pop(key) for key in ("self", "other")[: entry.traces])
        return self._ask(entry, tuple(others), given)

    pair = ["This trace is a, and `other` is b."] if entry.traces > 1 else []
    described = "\n".join(f"{key}: {each.rule.help}" for key, each in declared.items())
    method.__name__, method.__qualname__ = name, f"NotebookTrace.{name}"
    method.__doc__ = "\n\n".join([inspect.getdoc(entry.question.query_type) or "", *pair, described])
    vars(method)["__signature__"] = signature
    return method


for _entry in TABLE:
    if _entry.route is not None:
        _name = _METHOD_NAMES.get(_entry.name, _entry.name)
        setattr(NotebookTrace, _name, _method(_entry, _name))
