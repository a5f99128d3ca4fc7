"""The languages that Whisper knows, so that a request for another is refused at submit."""

_CODES = """
af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr
ht hu hy id is it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc
pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue
zh
"""
_RENAMED = {"fil": "tl", "jv": "jw", "nb": "no"}


def whisper_code(tag: str) -> str | None:
    """For a BCP 47 tag."""
    code = tag.partition("-")[0]
    return _RENAMED.get(code, code if code in _CODES.split() else None)
