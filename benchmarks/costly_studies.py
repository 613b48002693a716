"""The `costs` benchmark's cases about studies."""

from collections.abc import Iterator

from benchmarks.costly_case import Call, Case, get, made, post
from tests.support.stack import Stack, owner_headers

STUDIES = "/api/studies/"
LABELLED = {"labels": {"yes": [" yes"], "no": [" no"]}, "expected": "yes"}


def variants(count: int) -> dict[str, object]:
    return {"variants": [{"prompt": "Is {{text}} good?"}] * count}


def finished(site: Stack, study: dict[str, object]) -> dict[str, str]:
    created: dict[str, str] = made(site, STUDIES, study)
    path = f"{STUDIES}{created['id']}/"
    site.wait_until(lambda: site.get(path).json()["status"] == "done", "the study", pause=0.3)
    return created


def study_labels(site: Stack) -> Iterator[Call]:
    labels = {f"l{i}": [f" {i} {j} {{{{text}}}}" for j in range(16)] for i in range(100)}
    study = {"variants": [{"prompt": "Say:"}], "labels": labels, "cases": [{"text": "word " * 1000}]}
    yield post("study: 100 labels × 16 spellings of a 1,000-token cell", 400, STUDIES, study)
    yield post("study: its preview", 400, f"{STUDIES}preview/", study)
    largest = study | {"cases": [{"text": f"{'word ' * 10}{n}"} for n in range(3)]} | variants(16)
    yield post("study: the largest preview of such spellings", 200, f"{STUDIES}preview/", largest)
    paths = {"variants": [{"prompt": "".join(f"{{{{list.{n}}}}}" for n in range(24))}]}
    paths_cases = {"cases": [{"list": ["a"] * 24}] * 20_000}
    yield post(
        "study: a preview of 24 paths into 20,000 cases", 200, f"{STUDIES}preview/", paths | paths_cases
    )
    named = {"labels": {f"{i:x>100}": [f" {i}."] for i in range(100)}, "cases": [{"text": "this"}]}
    yield post("study: 100 labels with long names, 16 variants", 400, STUDIES, named | variants(16))


def study_large_cells(site: Stack) -> Iterator[Call]:
    one_cell = {"cases": [{"text": "this", "note": "a" * (20 * 2**20 - 2000)}]}
    yield post("study: one 20 MB cell, 16 variants", 400, STUDIES, LABELLED | one_cell | variants(16))
    study = LABELLED | {"cases": [{"text": f"case {n}", "note": "a" * 1_000_000} for n in range(20)]}
    yield post("study: 20 cells of 1 MB, 16 variants", 400, STUDIES, study | variants(16))
    large = finished(site, study | variants(3))
    path, headers = f"{STUDIES}{large['id']}/", owner_headers(large)
    yield get("study: the same under 3 variants: rows/", 200, f"{path}rows/", headers=headers)
    yield get("study: rows/?limit=500", 400, f"{path}rows/?limit=500", headers=headers)
    yield get("study: the page's rows, searched", 200, f"{path}rows/?abridge=true&q=case", headers=headers)
    yield get("study: rows.csv", 200, f"{path}rows.csv", is_download=True, headers=headers)
    yield get("study: offline.html", 200, f"{large['url']}offline.html", is_download=True, headers=headers)
    again = LABELLED | variants(3) | {"cases_from": large["id"]}
    yield post("study: cases_from the same", 202, STUDIES, again, headers=headers)


def study_many_cases(site: Stack) -> Iterator[Call]:
    def table(columns: int) -> dict[str, object]:
        header = ",".join(["text", *(f"c{n}" for n in range(1, columns))])
        lines = (f"case {n}{',ab' * (columns - 1)}" for n in range(20_000))
        return LABELLED | variants(1) | {"cases": "\n".join([header, *lines])}

    yield post("study: 20,000 cases of 250 columns", 400, STUDIES, table(250))
    yield post("study: 20,000 cases of 50 columns", 202, STUDIES, table(50))
    many = made(site, STUDIES, table(50))
    path, headers = f"{STUDIES}{many['id']}/", owner_headers(many)
    yield get("study: a search of the same", 200, f"{path}rows/?q=ab", headers=headers)
    site.post(f"{path}cancel/", {}, headers=headers)
    yield post("study: resuming it", 200, f"{path}resume/", {}, headers=headers)
    site.post(f"{path}cancel/", {}, headers=headers)
    yield get("study: its mean attribution", 202, f"{path}attribution/")
    site.request("DELETE", path, headers=headers)


CASES: list[Case] = [study_labels, study_large_cells, study_many_cases]
