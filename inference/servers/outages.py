"""How long a study, or sampling for Outcomes, waits for a server that is failing."""

from inference.errors import HeatmapError

# The failures of a server that may pass by themselves.
TRANSIENT = (
    "server_error",
    "server_rate_limited",
    "server_unreachable",
    "server_timeout",
    "server_cut_short",
)
# A study fails once its server has given no row for this long.
PATIENCE_SECONDS = 600
SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 60.0


def pause_after(error: HeatmapError, failing_seconds: float) -> float:
    """The seconds to wait before the next try. Raises the error if the server has failed for too long."""
    if failing_seconds >= PATIENCE_SECONDS:
        message = f"{error.message} It was tried for {PATIENCE_SECONDS // 60} minutes."
        raise HeatmapError(message, code=error.code) from error
    # To wait as long again as it has been failing doubles the pause each time.
    return min(max(SHORTEST_PAUSE, failing_seconds, getattr(error, "retry_after", 0)), LONGEST_PAUSE)
