"""Running a request in this process. torch is imported only when a model is needed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from inference.catalog import Catalog, CatalogEntry
from inference.errors import InvalidInput
from inference.format.trace import Trace
from inference.hub.spec import read_spec
from inference.plan import plan, with_seed
from inference.questions import Question, Sequence, SidecarQuestion
from inference.requests import CacheScope, Decoded, Event, Finished, Limits, Request, Stepped, SweepProgress
from inference.servers import generation
from inference.servers.supported_params import fit
from inference.studies.definition import Cells, Definition
from inference.studies.rows import Row
from inference.studies.served import served_rows

if TYPE_CHECKING:
    from inference.in_memory import InMemoryModel
    from inference.loading import ModelPool
    from inference.network.model import LoadedModel

# Hears the stage, how much of it is done, and its total if that is known.
OnProgress = Callable[[str, int, int | None], None]
# All that a process runs is for one person.
OWN_CACHE = CacheScope(reads=frozenset({"operator"}), writes=frozenset({"operator"}))


@dataclass
class LocalRunner:
    """Takes any hub id or folder, since whoever calls is the operator. Models stay loaded."""

    catalog: Catalog
    limits: Limits
    device: str = "auto"
    dtype: str = "auto"
    server_seconds: float = generation.DEFAULT_SILENCE_SECONDS
    _pool: "ModelPool | None" = None
    _in_memory: "InMemoryModel | None" = None

    @classmethod
    def of_model(cls, model: Any, tokenizer: Any) -> "LocalRunner":
        """For one model that is already in memory, which is its default."""
        from inference.in_memory import InMemoryModel

        in_memory = InMemoryModel.of(model, tokenizer)
        alias = in_memory.entry.alias
        return cls(Catalog({alias: in_memory.entry}, alias), Limits(), _in_memory=in_memory)

    def add(self, name: str | None) -> CatalogEntry:
        """The entry for an alias, a hub id or a folder, which is in the catalog from now on."""
        entry = self._entry(name)
        self.catalog = self.catalog.with_entry(entry)
        return entry

    def resolve(self, request: Request, stated: Collection[str] = ()) -> Request:
        """The request with its model's alias and a seed. For a server, the fields not `stated` adapt."""
        entry = self.add(request.params.model)
        if entry.server is not None:
            if request.prefix is not None:
                raise InvalidInput(f"{entry.alias} is behind a server, so it cannot take a prefix of ids.")
            return Request(with_seed(fit(request.params, entry, stated)))
        params = with_seed(replace(request.params, model=entry.alias))
        names_probes = request.names_probes or "probes" in stated
        return Request(params, request.prefix, request.revision, names_probes=names_probes)

    def run(self, request: Request, on_progress: OnProgress = lambda *_: None) -> Trace:
        """`request` comes from `resolve`. A bad one is refused before the weights are read."""
        if (entry := self.catalog.get(request.params.model)).server is not None:
            events = generation.run(entry, request, silence_seconds=self.server_seconds)
            return _follow(events, request.params.max_new_tokens, on_progress)
        on_progress("loading", 0, None)
        total = plan(
            request, read_spec(self.catalog.get(request.params.model)), self.limits
        ).params.max_new_tokens
        from inference.engine import run

        model = self.load(request.params.model, on_progress=on_progress)
        events = run(
            model,
            [request],
            self.limits,
            scopes={0: OWN_CACHE},
            on_read=lambda _, share: on_progress("reading", round(100 * share), 100),
        )
        return _follow(events, total, on_progress)

    def rows(
        self, definition: Definition, variant: int, cases: list[tuple[int, Cells]], on_progress: OnProgress
    ) -> Iterator[list[Row]]:
        """A study's rows for these numbered cases, a batch at a time."""
        if (entry := self.catalog.get(definition.variants[variant].params.model)).server is not None:
            return served_rows(entry, definition, variant, cases, silence_seconds=self.server_seconds)
        if self._pool is None:
            on_progress("loading", 0, None)
        from inference.studies.running import run_rows

        return run_rows(self.load(entry.alias, None, on_progress), definition, variant, cases, self.limits)

    def load(
        self, alias: str | None, revision: str | None = None, on_progress: OnProgress = lambda *_: None
    ) -> "LoadedModel":
        if self._in_memory is not None:
            return self._in_memory.load()
        return self._models().get(alias, revision, on_stage=lambda stage: on_progress(stage, 0, None))

    def sidecar(self, trace: Trace, step: int) -> bytes:
        from inference.answers import answer

        position, layers = (
            len(trace.prompt_tokens) + step - 1,
            trace.attention.layers if trace.attention else [],
        )
        return answer(SidecarQuestion(Sequence.of(trace), step, position, layers), self._models())

    def _entry(self, name: str | None) -> CatalogEntry:
        if name is None or name in self.catalog.entries:
            return self.catalog.get(name)
        entry = CatalogEntry.of(name)
        if entry.path is not None:
            # Files are passed on, so they carry the folder's name and not where it is.
            is_taken = self.catalog.entries.get(entry.repository, entry).path != entry.path
            return entry if is_taken else replace(entry, alias=entry.repository)
        if not name or name.startswith((".", "/", "~")):
            raise InvalidInput.of(
                "model", f"model must be an alias, a hub id or a folder; {name!r} is not a folder."
            )
        pinned = (
            known
            for known in self.catalog.entries.values()
            if not (known.path or known.server)
            and name in (known.repository, f"{known.repository}@{known.revision}")
        )
        return next(pinned, entry)

    def _models(self) -> "ModelPool":
        from inference.loading import ModelPool

        self._pool = self._pool or ModelPool(self.catalog, self.device, self.dtype)
        self._pool.catalog = self.catalog
        return self._pool


def answer_locally(
    question: Question,
    runners: Mapping[tuple[str | None, str | None], LocalRunner],
    on_progress: OnProgress,
) -> Any:
    """`runners` has each model of the question, by its alias and revision."""
    from inference.answers import answer

    progress = SweepProgress(on_batch=lambda share: on_progress("sweeping", round(100 * share), 100))
    return answer(question, _Models(runners, on_progress), progress=progress, scope=OWN_CACHE)


@dataclass
class _Models:
    """Holds a question's models while it is answered, since preparing an in-memory one takes a moment."""

    runners: Mapping[tuple[str | None, str | None], LocalRunner]
    on_progress: OnProgress
    loaded: "dict[tuple[str, str | None], LoadedModel]" = field(default_factory=dict)

    def get(self, alias: str, revision: str | None) -> "LoadedModel":
        if (key := (alias, revision)) not in self.loaded:
            self.loaded[key] = self.runners[key].load(alias, revision, self.on_progress)
        return self.loaded[key]


def _follow(events: Iterable[Event], total: int, on_progress: OnProgress) -> Trace:
    done, trace = 0, None
    for event in events:
        if isinstance(event, Stepped):
            done += 1
            on_progress("generating", done, total)
        elif isinstance(event, Decoded) and event.trace.info.server is None:
            on_progress("probing", 0, None)
        elif isinstance(event, Finished):
            trace = event.trace
    assert trace is not None
    return trace
