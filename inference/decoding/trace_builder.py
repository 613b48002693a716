"""One sequence while it is being decoded: it takes rows of logits, and becomes a trace."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from inference.decoding.candidates import CandidateProbe, scored
from inference.decoding.constraint import Constraint
from inference.decoding.distribution import Floats, Ranking, Softmax
from inference.decoding.ending import finish_reason
from inference.decoding.sampling import Sampler
from inference.format.rounding import rounded_number
from inference.format.split_reply import split_reply
from inference.format.trace import Choice, FinishReason, Info, Timing, Token, Trace
from inference.hub.vocabulary import RunningText
from inference.network.edits import TensorEdit
from inference.network.model import LoadedModel, Row
from inference.network.prefix import CachedPrefix
from inference.network.prefix_cache import Opening
from inference.plan import Plan
from inference.requests import Request


class TraceBuilder:
    def __init__(
        self,
        index: int,
        request: Request,
        model: LoadedModel,
        plan: Plan,
        tensor_edits_for: Callable[..., tuple[TensorEdit, ...]],
    ) -> None:
        started = time.perf_counter()
        self.index = index
        self.plan = plan
        self.finish_reason: FinishReason | None = None
        self._model = model
        self._probe = CandidateProbe(self.plan.params, model.spec.encoder.vocabulary)
        self._text = RunningText(model.spec.encoder.vocabulary)
        self._warnings = model.spec.encoder.warnings(self.plan.params)
        is_by_id = self.plan.params.prompt_token_ids is not None
        encoder = model.spec.encoder
        self._turns = request.turns if is_by_id else encoder.turns(self.plan.params, self.plan.prompt_ids)
        self._deletion = request.deletion if is_by_id else None
        self._chat_extras = request.chat_extras if is_by_id else None
        self.edits = tensor_edits_for(self.plan.params.ablate, self.plan.edits)
        response_format = self.plan.params.response_format
        self._constraint = Constraint(model.spec, response_format) if response_format else None
        self._generated = ""
        # All that can be read in one pass.
        self.known_ids = self.plan.prompt_ids + self.plan.given_ids
        # The first token has no prediction.
        self.ids = self.known_ids[:1]
        self._tokens = [self._text.append(self.ids[0])]
        self._choices = [Choice()]
        self._step_ms: list[float] = []
        self._last_step_at = time.perf_counter()
        self._tokenize_ms = (plan.seconds + self._last_step_at - started) * 1000

    @property
    def has_prompt(self) -> bool:
        return len(self.ids) >= len(self.plan.prompt_ids)

    @property
    def row(self) -> Row:
        return Row(self.known_ids, self.plan.params.max_new_tokens - len(self.plan.given_ids), self.edits)

    def take_over(self, opening: Opening) -> None:
        """Add the prompt's first tokens as an earlier trace of the same ids had them."""
        if opening.row_settings == self._probe.settings:
            for token, choice in opening.rows[1 : len(self.plan.prompt_ids)]:
                self.ids.append(self.known_ids[len(self.ids)])
                self._text.append(self.ids[-1])
                self._tokens.append(token)
                self._choices.append(choice)

    def opening(self, prefix: CachedPrefix) -> Opening:
        prompt = slice(len(self.plan.prompt_ids))
        rows = list(zip(self._tokens[prompt], self._choices[prompt], strict=True))
        return Opening(self.ids, prefix, rows, self._probe.settings)

    def advance(self, logits: Floats) -> Token:
        """Add the token that these logits predict: the known one if there is one, or else a draw."""
        params, position = self.plan.params, len(self.ids)
        step = position - len(self.plan.prompt_ids)
        model = Softmax(Ranking(logits))
        legal = self._constraint.legal() if self._constraint and step >= 0 else None
        sampler = Sampler(model, params, self.ids, step, legal) if step >= 0 else None
        if sampler is None or position < len(self.known_ids):
            token_id = self.known_ids[position]
        else:
            token_id = sampler.draw(params.seed or 0, step)
        token = scored(self._text.append(token_id), token_id, model, forced=step in self.plan.forced)
        if self._constraint and sampler and sampler.legal and legal is not None:
            best, vocabulary = model.ranking.best_id, self._model.spec.encoder.vocabulary
            token = replace(
                token,
                allowed=rounded_number(model.mass_of(sampler.legal)) if legal[token_id] else None,
                dictated=self._constraint.follow(token_id),
                wanted=vocabulary.piece(best).token if legal[token_id] and not legal[best] else None,
            )
        self.ids.append(token_id)
        self._tokens.append(token)
        self._choices.append(self._probe.choice(token_id, model, sampler))
        if step >= 0:
            self._end_step(step, token)
        return token

    def trace(self) -> Trace:
        """All that is known so far."""
        model, params, start = self._model, self.plan.params, len(self.plan.prompt_ids)
        text, offsets = self._text.plain, self._text.offsets[start:]
        prompt_tokens, steps = self._tokens[:start], self._tokens[start:]
        may_call = params.tools and self.finish_reason is not None
        info = Info(
            model=model.spec.ref,
            params=params,
            prompt=self._prompt_text(),
            text=text[offsets[0] :] if offsets else "",
            generated_text=text,
            text_offsets=offsets,
            ablate=params.ablate,
            finish_reason=self.finish_reason,
            tool_calls=split_reply(params, prompt_tokens, steps).tool_calls if may_call else (),
            generated_at=datetime.now(UTC),
            shape=model.spec.shape,
            device=model.device.type,
            dtype=str(model.dtype).removeprefix("torch."),
            tokenizer_size=model.spec.encoder.vocabulary.size,
            tokenizer_fingerprint=model.spec.encoder.fingerprint,
            timing=self._timing(),
            unavailable=model.unavailable,
            layers_without_attention=model.architecture.layers_without_attention,
            warnings=self._warnings + (self._constraint.warnings if self._constraint else []),
            turns=self._turns,
            deletion=self._deletion,
            chat_extras=self._chat_extras,
            edits=self.plan.edits,
        )
        return Trace(info, prompt_tokens, steps, list(self._choices))

    def _prompt_text(self) -> str | None:
        """For a prompt that was given by id, what its last user message spells, or else all of it."""
        if self.plan.params.prompt_token_ids is None:
            return self.plan.params.last_prompt
        spans = [(turn.start, turn.end) for turn in self._turns if turn.role == "user"]
        start, end = spans[-1] if spans else (0, len(self.plan.prompt_ids))
        return "".join(token.text for token in self._tokens[start:end] if not token.special)

    def _end_step(self, step: int, token: Token) -> None:
        now = time.perf_counter()
        self._step_ms.append(round((now - self._last_step_at) * 1000, 3))
        self._last_step_at = now
        earlier = len(self._generated)
        self._generated += token.text
        # An end token or a stop string inside a given text does not end it.
        if len(self.ids) >= len(self.known_ids):
            is_end = token.token_id in self._model.spec.end_ids
            self.finish_reason = finish_reason(self.plan.params, step + 1, self._generated, earlier, is_end)

    def _timing(self) -> Timing:
        decode_ms = sum(self._step_ms)
        return Timing(
            tokenize_ms=round(self._tokenize_ms, 3),
            first_step_ms=self._step_ms[0] if self._step_ms else 0.0,
            decode_ms=round(decode_ms, 3),
            probes_ms=0.0,
            total_ms=round(self._tokenize_ms + decode_ms, 3),
            step_ms=list(self._step_ms),
        )
