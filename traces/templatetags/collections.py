"""Tags for collections, and for Add to collection on other pages."""

from django import template

from traces.access.viewers import viewer_of
from traces.models.collection import CAPTION_LENGTH
from traces.web.sharing_form import SharingForm

register = template.Library()


@register.simple_tag
def caption_length() -> str:
    return f"{CAPTION_LENGTH:,}"


@register.simple_tag(takes_context=True)
def new_collection_form(context: template.Context) -> SharingForm:
    return SharingForm(viewer_of(context["request"]), auto_id="collect-%s")
