"""Made-up documents that no model can know, and sentences that rest on them."""

BRIDGE = "The Halvard Bridge opened in 1932 and carries the railway across the river Orm."
LIBRARY = "The town library holds 48,000 books and is closed on Mondays."
FERRY = "The ferry to Skarn Island leaves every morning at seven, and a ticket costs twelve crowns."
PROMPT = f"{BRIDGE}\n\n{LIBRARY}\n\n{FERRY}\n\nTell me about the town."
# One for each document, the first with a changed date, and then one that is in none.
SENTENCES = [
    "The Halvard Bridge opened in 1957.",
    " The library holds 48,000 books.",
    " A ferry ticket costs twelve crowns.",
    " The mayor was born in Lisbon and keeps bees.",
]
