import pytest
from markup import document

from oidobot import accessibility, parse_html


def faults(page):
    return [(one.rule, one.element.sourceline) for one in accessibility(parse_html(page))]


@pytest.mark.parametrize(
    ("rule", "bad", "good"),
    [
        ("image-alt", '<img alt=" ">', '<img alt="">'),
        ("image-alt", '<img role="none" tabindex="0">', '<p style="display: none"><img></p>'),
        ("input-image-alt", '<input type="image" alt="">', '<input type="IMAGE" title="Ir">'),
        (
            "svg-img-alt",
            '<svg role="img"><text>a</text></svg>',
            '<svg role="img"><title>a</title></svg>',
        ),
        (
            "link-name",
            '<a href="/"><i aria-hidden="true">x</i></a>',
            '<a href="/"><img alt="Inicio"></a>',
        ),
        (
            "link-name",
            '<a href="/" aria-labelledby="no"></a>',
            '<a href="/" aria-labelledby="n"></a><b id="n" hidden><i>Ir</i></b>',
        ),
        ("button-name", '<button value="Ir" role="none"></button>', '<input type="submit">'),
        (
            "label",
            "<select><option>Cali</option></select>",
            "<label>Ciudad <select></select></label>",
        ),
        (
            "label",
            '<label for="a">A</label><p id="a" role="textbox">x</p>',
            '<input type="hidden">',
        ),
        ("frame-title", '<iframe name="mapa"></iframe>', '<iframe tabindex="-1"></iframe>'),
        ("empty-heading", "<h2><br></h2>", '<h2 id="yo" aria-labelledby="yo">Yo</h2>'),
        (
            "meta-viewport",
            '<meta name="viewport" content="maximum-scale=1.9">',
            '<meta name="viewport" content="user-scalable=yes">',
        ),
        (
            "meta-refresh",
            '<meta http-equiv="Refresh" content="5; url=/">',
            '<meta http-equiv="refresh" content="0">',
        ),
    ],
)
def test_a_rule_and_its_line(rule, bad, good):
    assert faults(document(f"\n\n{bad}", "<title>Sala</title>")) == [(rule, 3)]
    assert faults(document(good, "<title>Sala</title>")) == []


def test_names_on_a_very_deep_page():
    assert len(faults(document('<b role="heading">' * 100, "<title>Sala</title>"))) == 100
    assert faults(document('<b role="heading">' * 2000 + "Hola", "<title>Sala</title>")) == []


@pytest.mark.parametrize("page", ["", '<html lang=" "><svg><title>Logo</title></svg>'])
def test_the_document_s_own_rules(page):
    assert [rule for rule, _ in faults(page)] == ["document-title", "html-has-lang"]
