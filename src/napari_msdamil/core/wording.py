"""Numbers as users read them."""


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return ">99.9%" if share > 0.999 else "<0.1%" if share < 0.001 else f"{share:.1%}"
