"""The `costs` benchmark's cases about studies."""

from collections.abc import Iterator

from benchmarks.costly_case import Call, Case, get, made, post
from tests.support.stack import Stack, owner_headers

STUDIES = "/api/studies/"
VARIANTS = [{"name": f"v{number}", "seed": number} for number in range(16)]


def study_spellings(site: Stack) -> Iterator[Call]:
    labels = {f"l{i}": [f" {i} {j} {{{{text}}}}" for j in range(16)] for i in range(100)}
    study = {"prompt": "Say:", "labels": labels, "cases": [{"text": "word " * 1000}]}
    yield post("study: 100 labels × 16 spellings of a 1,000-token cell", 400, STUDIES, study)
    yield post("study: its preview", 400, f"{STUDIES}preview/", study)


def study_large_cells(site: Stack) -> Iterator[Call]:
    study = {"prompt": "Is {{text}} good?", "labels": {"yes": [" yes"], "no": [" no"]}}
    one_cell = [{"text": "this", "note": "a" * (20 * 2**20 - 2000)}]
    yield post(
        "study: one 20 MB cell, 16 variants", 400, STUDIES, study | {"cases": one_cell, "variants": VARIANTS}
    )
    cases = [{"text": f"case {number}", "note": "a" * 1_000_000} for number in range(20)]
    large = made(site, STUDIES, study | {"cases": cases, "variants": VARIANTS[:3]})
    path, headers = f"{STUDIES}{large['id']}/", owner_headers(large)
    site.wait_until(lambda: site.get(path).json()["status"] == "done", "the study", pause=0.3)
    yield get("study: 20 cells of 1 MB, 3 variants: rows/", 200, f"{path}rows/?abridge=true", headers=headers)
    yield get("study: rows.csv of the same", 200, f"{path}rows.csv", is_file=True, headers=headers)
    again = study | {"cases_from": large["id"]}
    yield post("study: cases_from the same", 202, STUDIES, again, headers=headers)


CASES: list[Case] = [study_spellings, study_large_cells]
