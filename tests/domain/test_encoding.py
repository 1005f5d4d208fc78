import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from scrubjay.domain.encoding import TextFile, decode

SAMPLES = [
    ("cp1252", "name,city\nJosé,Köln\n"),
    ("cp1252", "The “price” is £5 – or €6, said Søren’s naïve café.\n"),
    ("cp1252", "Où est la bibliothèque? À côté de l'église, garçon.\n"),
    ("cp1252", "¿Dónde está el niño? São João não está aquí.\n"),
    ("cp1252", "José Müller\nBjørn Åberg\nFrançois Lefèvre\nIñigo Peña\n"),
    ("cp1250", "Zażółć gęślą jaźń. Właśnie wróciłem z Łodzi.\n"),
    ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy.\n"),
    ("cp1254", "İstanbul'da yağmur yağıyor, çocuklar dışarı çıkmıyor.\n"),
    ("cp1251", "Вчера мы ходили в театр, и спектакль нам очень понравился.\n"),
    ("cp1253", "Χθες πήγαμε στο θέατρο και η παράσταση μας άρεσε πολύ.\n"),
    ("cp932", "昨日は友達と一緒に東京の美術館へ行きました。とても楽しかったです。\n"),
    ("gb18030", "昨天我们去了北京的博物馆，大家都觉得这是一个很有意思的地方。\n"),
    ("gb2312", "1,苹果,3\n2,香蕉,5\n3,橙子,7\n"),
    ("gb2312", "1,苹果,3"),
    ("cp950", "1,蘋果,3\n2,香蕉,5\n"),
    ("cp1252", "¿vienes mañana?"),
    ("cp1252", "Don't be naïve about it.\n"),
    ("cp1252", "item,price\ncafé,£5\ncake,£7\n"),
    pytest.param("gb18030", "x = 1\n" * 50_000 + "昨天我们去了北京的博物馆", id="late"),
    *(
        (encoding, "Grüße aus 東京 to all\n")
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    ),
]


@pytest.mark.parametrize(("encoding", "text"), SAMPLES)
def test_text_is_read_in_the_encoding_that_it_was_saved_in(encoding, text):
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


@pytest.mark.parametrize(
    ("declared", "encoding", "text"), [("Shift_JIS", "cp932", "①髙橋さんの手順書"), ("euc-kr", "cp949", "똠 menu")]
)
def test_a_declared_encoding_is_read_as_its_windows_superset(declared, encoding, text):
    assert decode(text.encode(encoding), declared=declared) == text


def test_a_wrong_declaration_is_passed_over():
    for declared in ("utf-8", "utf-16", "nonsense", "hex", "ascii"):
        assert decode("¿vienes mañana??".encode("cp1252"), declared=declared) == "¿vienes mañana??"
    assert decode("mañana".encode(), declared="latin-1") == "mañana"


def test_a_stray_byte_garbles_nothing_else():
    assert decode("café\n".encode() + b"it\x92s") == "café\nit\ufffds"


# How a file starts, its encoding, and what it may hold besides ASCII: some of it as bytes that no encoder would write.
KINDS = [
    ("é" * 99, "utf-8", ["語", "😀", b"\xff", b"\xe2\x82"]),
    ("\ufeff", "utf-8", ["é", b"\x92"]),
    ("\ufeff", "utf-16-le", ["é", "😀", b"\x00\xdc"]),
    ("\ufeff", "utf-16-be", ["é", "😀"]),
    ("\ufeff", "utf-32-le", ["é", "😀"]),
    ("£5 ", "cp1252", ["é", b"\x81"]),
    ("<meta charset=Shift_JIS>手順書", "cp932", ["表", b"\xfb\xfc", b"\xee\xe0"]),
]


@given(st.sampled_from(KINDS), st.data(), st.booleans())
def test_an_edit_changes_only_the_bytes_that_differ(kind, data, quotes_everything):
    start, encoding, others = kind
    pieces = [p.encode(encoding) if isinstance(p, str) else p for p in ["a", " ", "\n", "\r\n", "\ra", *others]]
    before, after = (b"".join(data.draw(st.lists(st.sampled_from(pieces), max_size=8))) for _ in range(2))

    def saved(word):
        return start.encode(encoding) + before + word.encode(encoding) + after

    file = TextFile(saved("OLD"))
    old = file.text if quotes_everything else "OLD"
    assert file.count(old) == 1
    assert file.replace(old, old.replace("OLD", "NEWER")) == saved("NEWER")


@given(st.lists(st.sampled_from(["a", "b", "é", "\n"])).map("".join), st.text("aé\n", min_size=1), st.text("bé\n"))
@example("a\naa\n", "a", "\n")
def test_an_edit_is_a_replacement_in_the_files_own_line_ends(text, old, new):
    def saved(text):
        return text.replace("\n", "\r\n").encode("utf-16")

    text += "\n"
    assert TextFile(saved(text)).replace(old, new) == saved(text.replace(old, new))
