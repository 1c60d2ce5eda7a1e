"""Finding the name that was meant."""

from collections.abc import Iterable

_LEAST_SIMILARITY = 65


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    # Imported on use, since most runs have no misspelling to explain.
    from rapidfuzz import fuzz, process

    choices = sorted(candidate for candidate in candidates if candidate.isidentifier())
    best = process.extractOne(
        name, choices, scorer=fuzz.ratio, processor=str.lower, score_cutoff=_LEAST_SIMILARITY
    )
    return best[0] if best else None
