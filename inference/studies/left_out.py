"""The cases that a question about a whole study leaves out, and why. No torch."""

from msgspec import Struct

from inference.errors import Unsupported

# Each reason completes "cases left out because …".
CANNOT_RUN = "they cannot be run, such as for their length"
PAST_LIMIT = "they are past this site's limit on the tokens of one sweep"


class LeftOut(Struct, frozen=True):
    """`cases` are indices."""

    reason: str
    cases: list[int]


class CaseTally(Struct):
    """How many cases were used so far, and which were not."""

    cases: int = 0
    left_out: dict[str, list[int]] = {}

    def leave_out(self, case: int, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(case)

    def list_left_out(self) -> list[LeftOut]:
        return [LeftOut(reason, sorted(cases)) for reason, cases in self.left_out.items()]

    def no_cases_error(self) -> Unsupported:
        reasons = " or ".join(self.left_out)
        return Unsupported(f"Every case had to be left out, because {reasons}.", code="no_cases")
