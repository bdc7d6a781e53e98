"""The rows of a measured timeline that show its collectives."""

from collections.abc import Iterable

from tilewright.errors import printable
from tilewright.profiles.profile import Span, Track
from tilewright.transport.flights import Passage

NETWORK, WAITS = "network", "waits"


def network_tracks(passages: Iterable[Passage], origin: int) -> dict[Track, list[Span]]:
    """As many rows as collectives were in flight at once, and one for the time that the call waited."""
    rows: list[list[Span]] = []
    waits: list[Span] = []
    for passage in passages:
        name = (
            f"{passage.message.exchange.kind} {printable(passage.location.brief if passage.location else '')}"
        )
        start, end = passage.started - origin, passage.arrived - origin
        if (row := next((row for row in rows if row[-1][2] <= start), None)) is None:
            rows.append(row := [])
        row.append((name, start, end))
        waits.append((name, passage.awaited - origin, passage.finished - origin))
    tracks = {Track(NETWORK, f"collectives {number}"): row for number, row in enumerate(rows)}
    return tracks | ({Track(NETWORK, WAITS): sorted(waits, key=lambda span: span[1])} if waits else {})
