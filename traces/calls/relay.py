"""A call to a model behind a server."""

from inference.errors import Unsupported
from traces.calls.call import Call, Reply


def answer(call: Call) -> Reply:
    raise Unsupported(f"{call.entry.alias} is behind a server, and this route does not relay calls.")
