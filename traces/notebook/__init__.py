"""The Python entry point: `trace("The cat sat on the")` here, or `connect(url).trace(...)` on a site.

It needs no database or settings, and imports torch only to run a model in this process.
"""

from traces.notebook.here import trace
from traces.notebook.result import NotebookTrace
from traces.notebook.site import Site, connect
from traces.notebook.study import NotebookStudy

__all__ = ["NotebookStudy", "NotebookTrace", "Site", "connect", "trace"]
