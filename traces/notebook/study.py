"""A site's study, as a notebook holds it."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from inference.errors import InvalidInput
from inference.fields import Choice, Integer, without
from inference.questions.receivers import TO
from inference.studies.definition import Definition
from inference.studies.divergence import StudyDivergence
from inference.studies.means import MeanPatching, MeanShares
from inference.studies.neuron import StudyNeuron
from inference.studies.parsing import read_variant, with_sources
from inference.studies.rows import Row, RowError
from inference.studies.summary import StudySummary
from inference.studies.table import header_of, line_of
from traces.local.study import LocalStudy, is_file_name, read_start
from traces.notebook.client import Client, Failure, Wait
from traces.notebook.fetching import UNFINISHED, fetch_trace, stage_of
from traces.notebook.result import NotebookTrace, framed
from traces.notebook.values import as_json, json_body, json_text, pandas
from traces.render.facts import counted
from traces.render.study_finding import finding

if TYPE_CHECKING:
    from pandas import DataFrame


class NotebookStudy:
    """A study that has ended. It draws itself when it is a cell's last value.

    `variants` and `comparisons` are the API's summaries, and `rows` are by case and then by variant.
    """

    def __init__(self, client: Client, detail: dict[str, Any], listed: list[dict[str, Any]]) -> None:
        summary = msgspec.convert(detail, StudySummary)
        self.id: str = detail["id"]
        self.url = client.link(detail["url"])
        self.manage_key = client.manage_keys.get(self.id)
        self.status: str = detail["status"]
        self._error = msgspec.convert(detail["error"], RowError | None)
        self.variants, self.comparisons = summary.variants, summary.comparisons
        self.finding = finding(summary).headline
        self.rows = msgspec.convert(listed, list[Row])
        columns = detail["columns"]
        # A study that was cancelled has cases with no row.
        cases = [[""] * len(columns)] * detail["case_count"]
        for row in listed:
            cases[row["case"]] = [row["cells"][column] for column in columns]
        self._client, self._study = client, LocalStudy(detail["title"], _definition(detail), cases)

    def to_dataframe(self) -> "DataFrame":
        """The columns of rows.csv. The cases' own are text."""
        definition, cases = self._study.definition, self._study.cases
        lines = [line_of(definition, cases[row.case], row) for row in self.rows]
        frame = pandas().DataFrame(lines, columns=header_of(definition))
        if definition.labels or definition.answer:
            # By place, since a column of the cases may have taken the name.
            correct = frame.columns[len(definition.columns) + 5]
            frame[correct] = frame[correct].astype("boolean")
        return frame

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the files that `heatmap study` writes."""
        return self._study.write(
            Path(folder).expanduser(), self.rows, self._study.report(self.rows, self._error)
        )

    def trace(self, case: int, variant: int | str = 0, *, label: str | None = None) -> NotebookTrace:
        """A row as a whole trace. With labels, it scores `label`, or else the expected one."""
        case = _checked_index("case", case, len(self._study.cases))
        client, route = self._client, f"studies/{self.id}/rows/{case}/{self._index(variant)}/trace/"
        with client.waiting() as wait:
            opened = client.json("POST", route, wait, [self.id], **json_body({"label": label}))
            if key := opened["manage_key"] or self.manage_key:
                client.manage_keys.setdefault(opened["id"], key)
            return fetch_trace(client, opened["id"], wait)

    def attribution(self, variant: int | str = 0) -> MeanShares:
        """The mean over the cases of each head's and MLP's share in the margin."""
        answer = self._ask("attribution", variant=self._index(variant))
        return msgspec.convert(answer, MeanShares, str_keys=True)

    def patching(
        self,
        clean: int | str = 0,
        corrupted: int | str = 1,
        *,
        site: str = "resid_pre",
        to: str | None = None,
        input: str | None = None,  # noqa: A002
    ) -> MeanPatching:
        """The mean over the cases of the margin on `corrupted`, with each activation of `clean` copied in.

        With `to`, such as "9.6,9.9" or "logits", only each head's path to those receivers is patched.
        """
        pair = {"clean": self._index(clean, "clean"), "corrupted": self._index(corrupted, "corrupted")}
        # A list, or a number such as 8.10, would not survive the query string.
        path = {"to": to if to is None else TO.parse("to", to), "input": input}
        return msgspec.convert(self._ask("patching", **pair, site=site, **path), MeanPatching)

    def divergence(self, a: int | str = 0, b: int | str = 1) -> StudyDivergence:
        """How far the distribution of variant `b` is from that of `a`, over the texts of `a`."""
        answer = self._ask("divergence", a=self._index(a, "a"), b=self._index(b, "b"))
        return msgspec.convert(answer, StudyDivergence)

    def neuron(self, layer: int, index: int, variant: int | str = 0) -> StudyNeuron:
        """The cases, and the tokens in them, at which a neuron is highest and lowest."""
        answer = self._ask("neuron", layer=layer, index=index, variant=self._index(variant))
        return msgspec.convert(answer, StudyNeuron)

    def _index(self, variant: int | str, field: str = "variant") -> int:
        """A variant may be given by its name."""
        names = tuple(one.name for one in self.variants)
        if isinstance(variant, str):
            return names.index(Choice(choices=names).parse(field, variant))
        return _checked_index(field, variant, len(names))

    def _ask(self, name: str, **query: Any) -> Any:
        with self._client.waiting() as wait:
            return self._client.json(
                "GET", f"studies/{self.id}/{name}/", wait, [self.id], params=as_json(query)
            )

    def _repr_html_(self) -> str:
        return framed(self._study.html(self.rows), "Study", self.url)

    def __repr__(self) -> str:
        return f"<Study of {len(self.rows):,} rows at {self.url}: {self.finding}>"


def study_body(cases: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    """What `Client.call` needs to send a study, whatever kind of thing its cases are."""
    if isinstance(cases, os.PathLike) or (isinstance(cases, str) and is_file_name(cases)):
        return {"files": {"file": ("cases", read_start(Path(cases)))}, "data": {"study": json_text(fields)}}
    return json_body({"cases": _listed(cases), **fields})


def fetch_study(client: Client, study_id: str, wait: Wait, *, may_be_partial: bool = False) -> NotebookStudy:
    """Wait for it to end. One that failed raises its error, unless it `may_be_partial` and has some rows."""
    route, listed = f"studies/{study_id}/", list[dict[str, Any]]()
    while (detail := client.json("GET", route, wait, [study_id]))["status"] in UNFINISHED:
        if detail["stage"] == "generating" and detail["worker_available"]:
            wait.pause(wait.poll_seconds, "studying", detail["rows_done"], detail["row_count"])
        else:
            wait.pause(wait.poll_seconds, stage_of(detail))
    url = client.link(detail["url"])
    if detail["error"] and not (may_be_partial and detail["rows_done"]):
        raise msgspec.convert(detail["error"], Failure).as_error()
    stopped = [f"{url} stopped early: its status is {detail['status']}."] * (detail["status"] != "done")
    if failed := sum(variant["failed"] for variant in detail["variants"]):
        outcome = (
            "the accuracy counts that as not right"
            if detail["definition"]["expected"]
            else "the numbers leave that out"
        )
        stopped.append(f"{counted(failed, 'row')} failed, and {outcome}. See their error.")
    for warning in detail["warnings"] + stopped:
        warnings.warn(warning, stacklevel=3)
    # A page holds as many rows as fit in one answer.
    while len(listed) < detail["rows_done"]:
        page = client.json("GET", f"{route}rows/", wait, [study_id], params={"offset": len(listed)})
        listed += page["results"]
        if page["next"] is None:
            break
    return NotebookStudy(client, detail, listed)


def _checked_index(field: str, value: object, count: int) -> int:
    index: int = Integer(minimum=0, maximum=count - 1).parse(field, as_json(value))
    return index


def _listed(cases: Any) -> Any:
    if hasattr(cases, "convert_dtypes"):
        return _records_of(cases)
    if isinstance(cases, Mapping):
        return json_text(cases)
    if not isinstance(cases, Iterable):
        kinds = "a data frame, a list of dicts, or a file's path"
        raise InvalidInput.of("cases", f"cases must be {kinds}; found {type(cases).__name__}.")
    return cases if isinstance(cases, str) else list(cases)


def _records_of(table: Any) -> list[dict[str, str]]:
    """A data frame's or a series' cells as text. A gap makes pandas hold 1 as 1.0, which is undone."""
    frame = table.to_frame(table.name or "text") if table.ndim == 1 else table
    frame = frame.reset_index() if all(frame.index.names) else frame
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InvalidInput.of("cases", f"The data frame has two columns named {twice!r}. Rename one.")
    frame = frame.apply(lambda column: column.map(_nested_as_json) if column.dtype == object else column)
    return frame.convert_dtypes().astype("string").fillna("").to_dict("records")


def _nested_as_json(cell: Any) -> Any:
    """pandas would write a list or a dict as Python, which no path can reach into."""
    if not (isinstance(cell, Mapping | list | tuple) or getattr(cell, "ndim", 0) > 0):
        return cell
    return json.dumps(
        as_json(cell),
        ensure_ascii=False,
        default=lambda one: one.tolist() if hasattr(one, "tolist") else str(one),
    )


def _definition(detail: dict[str, Any]) -> Definition:
    recipe = detail["definition"]
    variants = [
        replace(
            read_variant(fields["name"], without(fields, ["name"])),
            revision=summary["revision"],
            half_precision=summary.get("half_precision"),
        )
        for fields, summary in zip(recipe["variants"], detail["variants"], strict=True)
    ]
    labels = recipe["labels"] or {}
    definition = Definition(variants, labels, recipe["expected"], detail["columns"], {}, detail["warnings"])
    return with_sources(replace(definition, answer=recipe.get("answer"), match=recipe.get("match")))
