"""Tesseract's languages, and by script those that detection can find."""

from collections.abc import Mapping

LATIN = "Latin"
ENGLISH = "eng"

# Each is an ISO 639 code, as language identification gives it, and Tesseract's name. Scripts are
# tried in this order, each with its first language.
_TABLE = {
    LATIN: """en:eng af:afr az:aze br:bre bs:bos ca:cat ceb:ceb co:cos cs:ces cy:cym da:dan de:deu
        eo:epo es:spa et:est eu:eus fi:fin fr:fra fy:fry ga:gle gd:gla gl:glg hr:hrv ht:hat hu:hun
        id:ind is:isl it:ita jv:jav ku:kmr la:lat lb:ltz lt:lit lv:lav ms:msa mt:mlt nl:nld nn:nor
        no:nor oc:oci pl:pol pt:por qu:que ro:ron sh:hrv sk:slk sl:slv sq:sqi sr:srp_latn su:sun
        sv:swe sw:swa tl:fil tr:tur uz:uzb vi:vie yo:yor""",
    "Cyrillic": "ru:rus be:bel bg:bul kk:kaz ky:kir mk:mkd mn:mon sr:srp tg:tgk tt:tat uk:ukr",
    "Greek": "el:ell",
    "Arabic": "ar:ara arz:ara fa:fas ps:pus sd:snd ug:uig ur:urd",
    "Han": "zh:chi_sim zh:chi_tra ja:jpn",
    "Hangul": "ko:kor",
    "Devanagari": "hi:hin mr:mar ne:nep sa:san",
    "Hebrew": "he:heb yi:yid",
    "Thai": "th:tha",
    "Bengali": "bn:ben as:asm",
    "Tamil": "ta:tam",
    "Telugu": "te:tel",
    "Kannada": "kn:kan",
    "Malayalam": "ml:mal",
    "Gujarati": "gu:guj",
    "Gurmukhi": "pa:pan",
    "Georgian": "ka:kat",
    "Armenian": "hy:hye",
    "Ethiopic": "am:amh",
    "Khmer": "km:khm",
    "Lao": "lo:lao",
    "Myanmar": "my:mya",
    "Sinhala": "si:sin",
    "Oriya": "or:ori",
    "Tibetan": "bo:bod",
}

# For each script, Tesseract's names and their ISO codes.
SCRIPTS: Mapping[str, list[tuple[str, str]]] = {
    script: [(name, code) for code, name in (pair.split(":") for pair in pairs.split())]
    for script, pairs in _TABLE.items()
}
VERTICAL = ("jpn_vert", "chi_tra_vert", "chi_sim_vert")
DETECTABLE = {*VERTICAL, *(name for languages in SCRIPTS.values() for name, _ in languages)}
# The rest of the models that Tesseract publishes. Debian installs a script's without `script/`.
_OTHERS = """aze_cyrl chr dan_frak deu_frak deu_latf div dzo enm fao frk frm grc iku ita_old kat_old
    kor_vert kur mri slk_frak spa_old syr tgl tir ton uzb_cyrl"""
_SCRIPT_MODELS = """Arabic Armenian Bengali Canadian_Aboriginal Cherokee Cyrillic Devanagari
    Ethiopic Fraktur Georgian Greek Gujarati Gurmukhi HanS HanS_vert HanT HanT_vert Hangul
    Hangul_vert Hebrew Japanese Japanese_vert Kannada Khmer Lao Latin Malayalam Myanmar Oriya
    Sinhala Syriac Tamil Telugu Thaana Thai Tibetan Vietnamese"""
PUBLISHED = {
    *DETECTABLE,
    *_OTHERS.split(),
    *(folder + name for name in _SCRIPT_MODELS.split() for folder in ("", "script/")),
}
