"""Short ways to make a trace with the engine, and to hold it against the reference."""

import torch

from inference.engine import make_trace
from inference.params import parse_params
from inference.requests import Request
from tests.support.reference import Reference, plain_logits, plain_model
from tests.support.tiny_models import EXPERTS, FAMILIES, IN_BFLOAT16

REAL = ["gpt2", "smollm2-135m-instruct", "pythia-70m"]
TINY = [f"tiny-{family}" for family in FAMILIES] + [f"tiny-{family}-bfloat16" for family in IN_BFLOAT16]
TINY_EXPERTS = [f"tiny-{family}" for family in EXPERTS]
PROMPT = "the cat sat on the mat and the cat"


def request_of(**fields):
    return Request(parse_params({"prompt": PROMPT, "seed": 7, "max_new_tokens": 6, "probes": []} | fields))


def trace_of(model, **fields):
    return make_trace(model, request_of(**fields))


def ids_of(trace):
    return [token.token_id for token in trace.tokens]


class Judge:
    """Holds numbers against float64.

    Pythia's logits reach 1,000, so float32 itself misses the usual tolerances there. It is allowed
    three times the error that stock float32 makes in the same quantity.
    """

    def __init__(self, model, ids, ablate=()):
        folder = model.spec.files.folder
        self.exact = Reference(folder, ids, ablate=ablate)
        is_pythia = model.spec.ref.alias == "pythia-70m"
        self._float32 = Reference(folder, ids, ablate=ablate, dtype=torch.float32) if is_pythia else None

    def expect(self, quantity, tolerance):
        """The exact value of `quantity(reference)`, and how far from it a stored one may be."""
        exact = torch.as_tensor(quantity(self.exact), dtype=torch.float64)
        if self._float32 is not None:
            own_error = (torch.as_tensor(quantity(self._float32), dtype=torch.float64) - exact).abs().max()
            tolerance = max(tolerance, 3 * float(own_error))
        return exact, tolerance

    def check(self, found, quantity, tolerance=1e-4, relative=0.0):
        exact, tolerance = self.expect(quantity, tolerance)
        assert_near(found, exact, tolerance, relative)


def assert_near(found, exact, tolerance, relative=0.0):
    found, exact = (torch.as_tensor(values, dtype=torch.float64) for values in (found, exact))
    torch.testing.assert_close(found, exact, atol=tolerance, rtol=relative)


def assert_exact(model, tolerance=1e-4, **fields):
    """Make a trace, and hold its log-probabilities against the model's own forward pass in float64."""
    trace = trace_of(model, **fields)
    assert_logprobs(trace, plain_logits(plain_model(model.spec.files.folder), ids_of(trace)), tolerance)
    return trace


def assert_logprobs(trace, logits, tolerance=1e-4):
    ids = ids_of(trace)
    exact = logits.log_softmax(-1)[range(len(ids) - 1), ids[1:]]
    assert_near([token.logprob for token in trace.tokens[1:]], exact, tolerance)


def assert_rank(found, logprobs, token_id, slack):
    """Exact, but for tokens whose log-probability is within `slack` of this one's."""
    own = logprobs[token_id]
    surely_above = int((logprobs > own + slack).sum())
    perhaps_above = int((logprobs > own - slack).sum()) - int(own.isfinite())
    assert surely_above + 1 <= found <= perhaps_above + 1


def slack_for(model):
    """How close two float32 logits may be before their order is a matter of rounding."""
    return 2e-2 if model.spec.ref.alias == "pythia-70m" else 5e-4
