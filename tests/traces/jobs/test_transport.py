from concurrent.futures import ThreadPoolExecutor
from queue import Empty

from kombu import Connection

from traces.jobs.transport import Transport

COUNT = 150


def test_each_message_arrives_whole_and_once_while_others_write_and_read(tmp_path):
    def channel():
        options = {"folder": str(tmp_path)}
        return Connection("filesystem://localhost", transport=Transport, transport_options=options).channel()

    def write():
        writer = channel()
        for number in range(COUNT):
            writer._put("jobs", {"number": number, "filler": "x" * 100_000})

    def read():
        reader, numbers = channel(), []
        while True:
            was_written = writing.done()
            try:
                numbers.append(reader._get("jobs")["number"])
            except Empty:
                if was_written:
                    return numbers

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(write)
        readers = [threads.submit(read) for _ in range(3)]

    assert sorted(number for reader in readers for number in reader.result()) == list(range(COUNT))
