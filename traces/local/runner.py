"""Running a request in this process. torch is imported only when a model is needed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inference.catalog import Catalog, CatalogEntry
from inference.catalog.entries import is_server_url
from inference.errors import InvalidInput
from inference.format.trace import Trace
from inference.hub.files import ModelFiles, pinned_to_its_files
from inference.hub.spec import read_spec
from inference.plan import plan, with_seed
from inference.questions import Outcomes, OutcomesQuestion, Question, Sequence, SidecarQuestion
from inference.requests import CacheScope, Decoded, Event, Finished, Limits, Request, Stepped, SweepProgress
from inference.servers import generation, listing
from inference.servers.outcomes import served_outcomes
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
    """Takes any source, since whoever calls is the operator. Models stay loaded."""

    catalog: Catalog
    limits: Limits
    device: str = "auto"
    dtype: str = "auto"
    server_seconds: float = generation.DEFAULT_SILENCE_SECONDS
    _pool: "ModelPool | None" = None
    _in_memory: "InMemoryModel | None" = None

    @classmethod
    def of_model(cls, model: Any, tokenizer: Any, alias: str | None = None) -> "LocalRunner":
        """For one model that is already in memory, which is its default."""
        from inference.in_memory import InMemoryModel

        in_memory = InMemoryModel.of(model, tokenizer, alias)
        alias = in_memory.entry.alias
        return cls(Catalog({alias: in_memory.entry}, alias), Limits(), _in_memory=in_memory)

    def add(self, name: str | None, base: str | None = None, alias: str | None = None) -> CatalogEntry:
        """The entry for an alias or a source, which is in the catalog from now on. `base` is an adapter's."""
        entry = self._entry(name)
        if alias is not None:
            entry = replace(entry, alias=alias)
        if base is not None:
            entry = replace(entry, base=pinned_to_its_files(self.catalog.base_for(base)))
            # What is no adapter is refused here, before it can take the place of a sound entry.
            ModelFiles.locate(entry)
        self.catalog = self.catalog.with_entry(entry)
        return entry

    def resolve(
        self,
        request: Request,
        stated: Collection[str] = (),
        base: str | None = None,
        alias: str | None = None,
    ) -> Request:
        """The request with its model's alias and a seed. For a server, the fields not `stated` adapt."""
        entry = self.add(request.params.model, base, alias)
        if entry.server is not None:
            if request.prefix is not None:
                raise InvalidInput(f"{entry.alias} is behind a server, so it cannot take a prefix of ids.")
            return Request(with_seed(fit(replace(request.params, model=entry.alias), entry, stated)))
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

    def served_outcomes(self, trace: Trace, question: OutcomesQuestion, on_progress: OnProgress) -> Outcomes:
        entry = self.catalog.get(question.sequence.model)
        question.check(None, self.limits)
        return served_outcomes(
            entry, trace, question, _shown(on_progress), silence_seconds=self.server_seconds
        )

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
        if name is None:
            return self.catalog.get(name)
        if known := self.catalog.entries.get(name):
            # A folder that goes by its own name may have been trained on since the last call.
            is_own_folder = known.revision and known.path == Path(name).resolve()
            return pinned_to_its_files(known) if is_own_folder else known
        if is_server_url(name.partition("#")[0]):
            entry = _served(name)
            is_taken = self.catalog.entries.get(entry.alias, entry).server != entry.server
            return replace(entry, alias=f"{entry.alias[:57]}-served") if is_taken else entry
        entry = pinned_to_its_files(CatalogEntry.of(name))
        if entry.path is None:
            return self.catalog.known_as(name) or entry
        # Files are passed on, so they carry the folder's name and not where it is.
        is_taken = self.catalog.entries.get(entry.repository, entry).path != entry.path
        return entry if is_taken else replace(entry, alias=entry.repository)

    def _models(self) -> "ModelPool":
        from inference.loading import ModelPool

        self._pool = self._pool or ModelPool(self.catalog, self.device, self.dtype)
        self._pool.use_catalog(self.catalog)
        return self._pool


def _served(address: str) -> CatalogEntry:
    """The model at a server's address. `#NAME` after that picks one of several."""
    url, _, wanted = address.partition("#")
    entries = listing.entries_of(url.rstrip("/"), listing.list_models(url.rstrip("/"), "The model's server"))
    chosen = [one for one in entries if wanted in ("", one.alias, one.repository)]
    if len(chosen) != 1:
        names = ", ".join(one.alias for one in entries)
        message = f"That server has these models: {names}. Pick one by adding #NAME to its address."
        raise InvalidInput.of("model", message)
    return chosen[0]


def answer_locally(
    question: Question,
    runners: Mapping[tuple[str | None, str | None], LocalRunner],
    on_progress: OnProgress,
) -> Any:
    """`runners` has each model of the question, by its alias and revision."""
    from inference.answers import answer

    return answer(question, _Models(runners, on_progress), progress=_shown(on_progress), scope=OWN_CACHE)


def _shown(on_progress: OnProgress) -> SweepProgress:
    def show(share: float) -> None:
        on_progress("sweeping", round(100 * share), 100)

    return SweepProgress(on_batch=show, on_step=show)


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
