"""The page of models, and the operator's forms on it."""

import secrets
from collections.abc import Callable
from functools import wraps
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.text import get_text_list
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError, InvalidInput
from traces.access import lookup
from traces.access.downloads import spell_size
from traces.access.viewers import Viewer, viewer_of
from traces.catalog import adding
from traces.catalog.adding import Proposal
from traces.catalog.listing import kind_of, list_cards, place_of
from traces.catalog.served_file import offer_for
from traces.errors import Conflict, Forbidden, NotFound
from traces.models import TraceRow
from traces.trace import derive

# The session keeps what was last checked, so that the very revision whose size was shown is the one added.
REVIEW = "model_review"
EXACT = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}


class SourceForm(forms.Form):
    source = forms.CharField(
        label="Where the model is",
        max_length=1000,
        widget=forms.TextInput(EXACT),
        help_text=(
            "A Hugging Face id such as HuggingFaceTB/SmolLM2-135M, with @revision if you like; a folder, "
            "a LoRA adapter or a GGUF file on the site’s machine; or a server’s address, such as "
            "http://127.0.0.1:11434."
        ),
        error_messages={"required": "Give a Hugging Face id, a path or a server’s address."},
    )
    alias = forms.CharField(
        label="Name (optional)",
        required=False,
        empty_value=None,
        widget=forms.TextInput(EXACT),
        help_text="What the model menu calls it.",
    )
    base = forms.CharField(
        label="Base model (optional)",
        required=False,
        empty_value=None,
        max_length=1000,
        widget=forms.TextInput(EXACT),
        help_text="For an adapter, in place of the base that it names.",
    )

    def proposals(self) -> list[Proposal]:
        """Empty if the source is refused, and then the form says why."""
        source, alias, base = (self.cleaned_data[name] for name in ("source", "alias", "base"))
        # A file manager's "Copy as path" adds quotes.
        source = source.strip("\"'")
        try:
            if not adding.is_address(source):
                return [adding.propose_local(source, alias, base)]
            if base:
                raise InvalidInput.of(
                    "base", "Only an adapter has a base model. Leave this empty for a server."
                )
            return adding.propose_served(source, alias)
        except HeatmapError as error:
            named = error.fields if isinstance(error, InvalidInput) else {}
            self.add_error(next((name for name in named if name in self.fields), "source"), error.message)
            return []


def for_operator(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Only a superuser's session counts. An address does not: a proxy's requests come from loopback too."""

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: object) -> HttpResponse:
        if not request.user.is_superuser:
            raise Forbidden("Only this site’s operator can add or remove a model.")
        return view(request, **arguments)

    return guarded


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def models_page(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _check(request)
    review = _review(request, request.GET.get("review")) if request.user.is_superuser else None
    return _page(request, SourceForm(initial=review and review["typed"]), review)


@never_cache
@require_safe
def model_cards(request: HttpRequest) -> HttpResponse:
    """The list alone, which the page reads again while a model downloads or loads."""
    return render(request, "catalog/cards.html", {"cards": list_cards()})


@for_operator
def _check(request: HttpRequest) -> HttpResponse:
    form = SourceForm(request.POST)
    if not (form.is_valid() and (proposals := form.proposals())):
        return _page(request, form, status=400)
    review_id = secrets.token_hex(8)
    stored = [{**vars(proposal), "entry": proposal.entry.to_data()} for proposal in proposals]
    request.session[REVIEW] = {"id": review_id, "typed": form.cleaned_data, "proposals": stored}
    return redirect(f"{reverse('models')}?review={review_id}")


@require_POST
@for_operator
def add_model(request: HttpRequest) -> HttpResponse:
    review = _review(request, request.POST.get("review"))
    if review is None:
        messages.warning(request, "That was added already, or another model has been checked since.")
        return redirect("models")
    back = f"{reverse('models')}?review={review['id']}"
    chosen = [one for one in _proposals(review) if one.entry.alias in request.POST.getlist("alias")]
    if not chosen:
        messages.warning(request, "Tick at least one model to add.")
        return redirect(back)
    try:
        adding.add(chosen)
    except InvalidInput as error:
        messages.error(request, error.message)
        return redirect(back)
    del request.session[REVIEW]
    messages.success(request, f"Added {get_text_list([one.entry.alias for one in chosen], 'and')}.")
    return redirect("models")


@require_POST
@for_operator
def remove_model(request: HttpRequest) -> HttpResponse:
    alias = request.POST.get("alias", "").replace("\0", "")[:100]
    try:
        adding.remove(alias)
    except (Conflict, NotFound) as error:
        messages.warning(request, error.message)
    else:
        messages.success(
            request, f"Removed {alias}. Its traces stay readable, and its files were not deleted."
        )
    return redirect("models")


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def look_inside(request: HttpRequest, trace_id: str) -> HttpResponse:
    """A GET gives the offer for the trace's page, if any. A POST adds the file and scores the text."""
    viewer = viewer_of(request)
    return _look_inside(request, viewer=viewer, row=lookup.get_trace(viewer, trace_id))


@for_operator
def _look_inside(request: HttpRequest, viewer: Viewer, row: TraceRow) -> HttpResponse:
    offer = offer_for(row)
    if request.method != "POST":
        context = {"row": row, "offer": offer}
        return render(request, "catalog/served_file.html", context) if offer else HttpResponse(status=204)
    try:
        if offer is None:
            raise Conflict("The file that this trace’s server runs is not on this machine, or is too large.")
        offer.accept()
        return redirect(derive.score(viewer, row, {"model": offer.alias}).row)
    except HeatmapError as error:
        messages.error(request, error.message)
        return redirect(row)


def _page(
    request: HttpRequest, form: SourceForm, review: dict[str, Any] | None = None, status: int = 200
) -> HttpResponse:
    proposals = [_shown(proposal) for proposal in _proposals(review)] if review else []
    context = {"cards": list_cards(), "form": form, "review": review, "proposals": proposals}
    return render(request, "catalog/models.html", context, status=status)


def _review(request: HttpRequest, review_id: str | None) -> dict[str, Any] | None:
    review = request.session.get(REVIEW)
    return review if review and review["id"] == review_id else None


def _proposals(review: dict[str, Any]) -> list[Proposal]:
    return [Proposal(**{**one, "entry": CatalogEntry.from_data(one["entry"])}) for one in review["proposals"]]


def _shown(proposal: Proposal) -> dict[str, object]:
    sizes = {
        "size": proposal.size_bytes,
        "download": proposal.download_bytes,
        "memory": proposal.memory_bytes,
    }
    spelled = {name: spell_size(count) if count else "" for name, count in sizes.items()}
    entry = proposal.entry
    return {"entry": entry, "kind": kind_of(entry), "place": place_of(entry), **spelled}
