import threading

from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from tests.support.servers import wait_until
from traces.jobs.downloads import Downloads


def test_progress_counts_what_a_download_wrote_for_an_adapters_base_and_its_failure_is_kept(
    monkeypatch, tmp_path
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    blobs, may_end = tmp_path / "models--tests--base" / "blobs", threading.Event()
    blobs.mkdir(parents=True)
    (blobs / "of-another-revision").write_bytes(bytes(1000))
    entry = CatalogEntry("mine", "mine", path=tmp_path, base=CatalogEntry("base", "tests/base", "c" * 40))

    def fetch(entry):
        (blobs / "weights.incomplete").write_bytes(bytes(300))
        may_end.wait()
        raise ModelUnavailable("The hub went away.")

    downloads = Downloads(fetch)
    assert downloads.update([entry]) == ["mine"]
    wait_until(lambda: downloads.bytes_so_far() == {"mine": 300}, what="the progress")
    may_end.set()

    assert wait_until(lambda: downloads.failure(entry), what="the failure").message == "The hub went away."
    assert (downloads.update([entry]), downloads.bytes_so_far()) == ([], {})
