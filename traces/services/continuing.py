"""What a trace's page offers under Continue."""

from dataclasses import dataclass

from inference.derive import is_chat
from inference.format.trace import Info
from inference.params import FIELDS, MAX_NEW_TOKENS
from inference.plan import token_limit
from inference.servers.deriving import cannot_continue
from traces.conf import site_catalog, site_limits
from traces.models import TraceRow
from traces.services.replaying import cannot_rerun


@dataclass(frozen=True)
class Continuing:
    takes_message: bool
    # As many as still fit; none if the model ended the text itself.
    most_tokens: int

    @property
    def usual_tokens(self) -> int:
        return min(self.most_tokens, int(FIELDS["max_new_tokens"].default))


def ways_to_continue(row: TraceRow, info: Info, token_count: int) -> Continuing | None:
    if info.params is None or not row.is_finished or not row.step_count or cannot_rerun(info):
        return None
    if info.server is not None:
        room = 0 if cannot_continue(site_catalog().get(row.model_label), info) else MAX_NEW_TOKENS
    else:
        room = token_limit(info.shape, site_limits()) - token_count if info.shape else 0
    most_tokens = 0 if info.finish_reason == "eos" else max(0, min(room, MAX_NEW_TOKENS))
    return Continuing(is_chat(info.params), most_tokens) if most_tokens or is_chat(info.params) else None
