"""A call to a local model, which runs through the queue."""

from inference.errors import Unsupported
from traces.calls.call import Call, Reply


def answer(call: Call) -> Reply:
    raise Unsupported(f"{call.entry.alias} is a local model, and this route does not run those.")
