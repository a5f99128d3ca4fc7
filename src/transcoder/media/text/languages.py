"""Containers name a language by three letters. Playlists and browsers want the shortest tag."""

_PAIRS = """
afr:af alb:sq amh:am ara:ar arm:hy aze:az baq:eu bel:be ben:bn bos:bs bul:bg bur:my cat:ca ces:cs
chi:zh cym:cy cze:cs dan:da deu:de dut:nl ell:el eng:en epo:eo est:et eus:eu fas:fa fin:fi fra:fr
fre:fr geo:ka ger:de gle:ga glg:gl gre:el guj:gu hau:ha heb:he hin:hi hrv:hr hun:hu hye:hy ice:is
ind:id isl:is ita:it jpn:ja kan:kn kat:ka kaz:kk khm:km kor:ko kur:ku lao:lo lat:la lav:lv lit:lt
ltz:lb mac:mk mal:ml mao:mi mar:mr may:ms mkd:mk mlt:mt mon:mn mri:mi msa:ms mya:my nep:ne nld:nl
nno:nn nob:nb nor:no pan:pa per:fa pol:pl por:pt pus:ps ron:ro rum:ro rus:ru sin:si slk:sk slo:sk
slv:sl som:so spa:es sqi:sq srp:sr swa:sw swe:sv tam:ta tel:te tgl:tl tha:th tur:tr ukr:uk urd:ur
uzb:uz vie:vi wel:cy xho:xh yor:yo zho:zh zul:zu
"""
_SHORT = {pair[:3]: pair[4:] for pair in _PAIRS.split()}


def language_tag(code: str | None) -> str | None:
    """The BCP 47 tag for an ISO 639-2 code."""
    return code and _SHORT.get(code.lower(), code)
