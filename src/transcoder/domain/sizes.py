"""Sizes as people read them."""

_DECIMAL = {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3}
_BINARY = {"TiB": 1 << 40, "GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10}


def size_text(size: float) -> str:
    """Three significant digits, as in `50 GB`. A limit that was set in MiB keeps that unit."""
    size = round(size)
    for unit, factor in _BINARY.items():
        is_whole_kb = unit == "KiB" and size % 1000 == 0
        if size % factor == 0 and 0 < size < 1000 * factor and not is_whole_kb:
            return f"{size // factor} {unit}"
    rounded = float(f"{size:.3g}")
    for unit, factor in _DECIMAL.items():
        if rounded >= factor:
            return f"{rounded / factor:g} {unit}"
    return "1 byte" if size == 1 else f"{size} bytes"
