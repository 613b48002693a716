"""Sources through HTTP, beside a notebook's loop with one whole pass for each variation."""

import tempfile
import time
from functools import partial
from typing import Any

import torch
import transformers

from benchmarks.harness import peak_megabytes
from benchmarks.sweeps import LOOP, ids_of, plain_model, report, timed_answer
from tests.support.stack import Stack

MODEL = "smollm2-135m-instruct"
DOCUMENTS = [
    "Returns: Items can be returned within 30 days of delivery if they are unused and in their original "
    "packaging. Refunds go to the original payment method within five working days of the parcel's arrival.",
    "Shipping: Standard shipping takes three to five days and is free for orders above 50 euros. Express "
    "shipping costs 9 euros, and arrives the next working day if the order is placed before noon.",
    "Warranty: All electronics carry a two-year warranty that covers manufacturing defects but not water "
    "damage. Batteries and cables are covered for six months, and a repair does not extend either period.",
    "Support: Our team answers by email and by phone from Monday to Friday, between 9:00 and 17:00. Messages "
    "that arrive at the weekend are answered on Monday, in the order in which they came.",
    "Gift cards: Gift cards never expire and cannot be exchanged for cash. A lost card is replaced if you "
    "still have its receipt, and several cards can be used together to pay for one order.",
    "Payment: We take credit cards and bank transfers. An order that is paid by transfer is held for seven "
    "days, and is cancelled if the money has not arrived by then. Invoices are sent by email.",
    "Collection: Orders can be collected from the shop in Harbour Street two hours after they are placed. "
    "Bring the order number and proof of identity. Parcels wait there for fourteen days.",
    "Accounts: You can order without an account. With one, you can follow your parcels and keep several "
    "addresses. An account that has not been used for three years is deleted with all of its data.",
    "Repairs: Devices that are out of warranty can be repaired for a fee. We send an estimate first, and "
    "return the device free of charge if you decline it. Most repairs take about ten working days.",
    "Recycling: We take back old devices and batteries of any brand, in the shop or by post. A working phone "
    "earns a voucher of up to 80 euros, which is valid for one year from the day it is issued.",
]
QUESTION = "Can I send back a phone, and is water damage covered?"
ANSWER = "You can return it within 30 days if it is unused. The warranty does not cover water damage."


def sources(site: Stack, documents: list[str]) -> tuple[float, list[int], Any]:
    """A new trace each time, since a trace's answer is kept."""
    trace = site.make_trace(prompt="\n\n".join([*documents, QUESTION]), continuation=ANSWER, probes=[])
    seconds, found = timed_answer(site, f"/api/traces/{trace['id']}/sources/", by="paragraph")
    return seconds, ids_of(trace), found


@torch.inference_mode()
def loop_over_variations(network: Any, ids: list[int], found: Any) -> float:
    """One pass serves all sentences here too, and makes logits only for the answer."""
    started = time.perf_counter()
    spans = [range(span["start"], span["end"]) for span in found["spans"]]
    answer = ids[found["sentences"][0]["start"] :]
    without, only = [[span] for span in spans], [[one for one in spans if one != span] for span in spans]
    for deleted in ([], spans, *without, *only):
        gone = {position for span in deleted for position in span}
        row = [token_id for position, token_id in enumerate(ids[:-1]) if position not in gone]
        logits = network(torch.tensor([row]), logits_to_keep=len(answer), use_cache=False).logits[0]
        logits.log_softmax(-1)[range(len(answer)), answer].tolist()
    return time.perf_counter() - started


def measure(site: Stack, network: Any, documents: list[str]) -> None:
    _, ids, found = sources(site, documents)
    contenders = {
        LOOP: partial(loop_over_variations, network, ids, found),
        "this site": lambda: sources(site, documents)[0],
    }
    report(f"The sources of an answer among {len(documents)} documents, {len(ids)} tokens", contenders)
    print(f"  The worker's peak memory is {peak_megabytes(site.child('worker').pid):.0f} MB")


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    network = plain_model(MODEL)
    with tempfile.TemporaryDirectory() as folder, Stack(folder, HEATMAP_DEFAULT_MODEL=MODEL) as site:
        for count in (3, len(DOCUMENTS)):
            measure(site, network, DOCUMENTS[:count])


if __name__ == "__main__":
    main()
