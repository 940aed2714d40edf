"""The `genres` setting, and the shipped ones."""

import pytest
from bots import pick, shipped
from markup import CARDS, card, cards

from oidobot import artist_key

GENRES = {
    "clásica": {"words": ["\\bfilarmónica\\b"]},
    "rock": {"words": ["\\brock\\b"], "artists": ["Marea Alta"]},
    "pop": {"artists": ["Marea Alta", "Luna Brava"]},
}


@pytest.fixture
def publish(bot, serve):
    site = serve()

    def run(title, genres=GENRES):
        site.pages["/"] = cards(card(title, "9/6/2027", "/x/1"))
        return bot.configure(site.source(**CARDS), genres=genres).run("--source", "sala")

    return run


@pytest.mark.parametrize(
    ("title", "genres", "artists"),
    [
        ("Noche FILARMONICA", ["clásica"], []),
        ("MAREA ALTA", ["rock", "pop"], ["Marea Alta"]),
        ("Luna Brava - Noche de Rock", ["rock", "pop"], ["Luna Brava"]),
        ("Tributo a Luna Brava", ["pop"], []),
        ("Luna Brava Sinfónico", ["pop"], []),
        ("Tributo Luna Brava Sinfónico", ["pop"], []),
        ("Gran homenaje sinfónico a Luna Brava", ["pop"], []),
        ("Luna Brava Tributo Sinfónico", ["pop"], []),
        ("Tributo a Río Claro y Luna Brava", ["pop"], []),
        ("Noche de rockola", [], []),
    ],
)
def test_an_event_has_the_genres_whose_words_or_artists_fit(bot, publish, title, genres, artists):
    publish(title)
    assert pick(bot.events, "genres artists") == [(genres, artists)]


@pytest.mark.parametrize(
    ("title", "genres"),
    [("Ana Totumo, piano", ["clásica"]), ("Ana Totumo, piano jazz", ["jazz"])],
)
def test_a_soloist_s_instrument_is_classical_unless_it_is_for_jazz(bot, publish, title, genres):
    publish(title, shipped()["genres"])
    assert bot.events[0]["genres"] == genres


def test_a_new_genre_is_no_change(bot, publish):
    publish("Noche de Rock", {})
    assert "0 new, 0 changed" in publish("Noche de Rock").out
    assert bot.events[0]["genres"] == ["rock"]


@pytest.mark.parametrize(
    ("genres", "place"),
    [
        (["rock"], "genres"),
        ({"rock": {"word": []}}, "genres.rock"),
        ({"rock": {"words": ["("]}}, "genres.rock.words[0]"),
    ],
)
def test_a_bad_genre_is_refused_by_its_place(publish, genres, place):
    result = publish("Sol", genres)
    assert result.status == 2 and place in result.err


def test_a_shipped_artist_stands_once_or_under_two_genres():
    settings = shipped()
    others = list(map(artist_key, settings["artists"]))
    assert len(settings["genres"]) == 10 and len(set(others)) == len(others)
    for genre in settings["genres"].values():
        keys = list(map(artist_key, genre["artists"]))
        assert len(set(keys)) == len(keys) and all(keys)
        assert set(keys).isdisjoint(others)


@pytest.mark.parametrize(
    ("title", "genres"),
    [
        ("Noche de blues", ["jazz"]),
        ("Festival del Porro", ["folclor"]),
        ("Tarde de guaguancó", ["salsa"]),
        ("Encuentro coral", ["clásica"]),
        ("Coral Yarumo", ["clásica"]),
        ("Dúo de violín y piano", ["clásica"]),
        ("Arrecife de coral", []),
    ],
)
def test_the_shipped_cues(bot, publish, title, genres):
    publish(title, shipped()["genres"])
    assert bot.events[0]["genres"] == genres
