"""The two pages in Chromium, which has to be on the PATH. `launch.py browser` runs this."""

import shutil
from types import SimpleNamespace

import pytest
from axe_playwright_python.sync_playwright import Axe
from bots import shipped
from markup import document, json_ld, node
from playwright.sync_api import expect, sync_playwright
from sites import Answer


def concert(name, day, city="Cali", venue="Sala Ceiba", **more):
    place = {"name": venue, "address": {"addressLocality": city}}
    return node(name, f"2027-{day}T20:00", location=place, url=f"/x/{name}", **more)


SHOWS = [  # 1 March is a Monday
    concert("02 - D'Aquí - MEDELLÍN", "03-01", "Sabaneta", description="PULEP ABC123"),
    concert("AC/DZ", "03-02", "Bogotá", "Movistar Arena", eventStatus="EventCancelled"),
    concert("Temporada Nogal", "03-03", endDate="2027-04-30"),
    concert("Festival Guadua", "03-04", endDate="2027-03-06"),
    concert("Taquilla Loca", "03-07", offers={"availability": "SoldOut"}),
    concert("Niebla Fina", "03-09", eventStatus="EventPostponed"),
    *(concert(f"Yarumo {n}", f"06-{1 + 7 * (n % 4):02}") for n in range(100, 140)),
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.fail("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def guide(browser, bot, serve):
    seller, settings = serve({"/": document(json_ld(SHOWS))}), shipped()
    source = seller.source(name="Taquilla Sur", follow=[])
    bot.configure(source, identity=settings["identity"], venues=settings["venues"]).run()
    site, errors, contexts = serve(), [], []
    for file in bot.public.rglob("*.*"):
        kind = {".html": "text/html", ".ics": "text/calendar"}.get(file.suffix, "text/plain")
        answer = Answer(200, file.read_bytes(), {"Content-Type": kind})
        site.pages[f"/{file.relative_to(bot.public)}"] = answer

    def visit(address="index.html", now="2027-03-02T03:00Z", width=375, **options):
        """By default it is still 1 March in Bogotá, and no longer where the browser is."""
        path = address.removeprefix(f"{site.url}/")
        site.pages["/" + path.split("#")[0]] = site.pages["/" + path.split("?")[0].split("#")[0]]
        size = {"width": width, "height": 700}
        contexts.append(browser.new_context(viewport=size, timezone_id="Asia/Tokyo", **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.clock.set_fixed_time(now)
        page.goto(f"{site.url}/{path}")
        return page

    yield SimpleNamespace(visit=visit, ids={one["title"]: one["id"] for one in bot.events})
    for context in contexts:
        context.close()
    assert errors == []


def titles(page):
    return page.locator(".title:visible")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("daqui", ["D'Aquí"]),
        ("d´aquí, medellin", ["D'Aquí"]),
        ("abc-123", ["D'Aquí"]),
        ("acdz", ["AC/DZ"]),
        ("Movistar", ["AC/DZ"]),
        ("taquilla", ["Taquilla Loca"]),
        ("sabado", ["Temporada Nogal", "Festival Guadua"]),
        ("2 de marzo bogota", ["AC/DZ"]),
    ],
)
def test_a_search(guide, query, found):
    page = guide.visit()
    page.get_by_label("Buscar").fill(query)
    expect(titles(page)).to_have_text(found)


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ("fecha=hoy", ["D'Aquí"]),
        ("fecha=manana", ["AC/DZ"]),
        ("fecha=finde", ["Temporada Nogal", *["Festival Guadua"] * 2, "Taquilla Loca"]),
        ("fecha=dia&dia=2027-04-20", ["Temporada Nogal"]),
        ("ciudad=medellin&fecha=nunca", ["D'Aquí"]),
        ("ciudad=pasto", []),
    ],
)
def test_the_filters_in_an_address(guide, filters, found):
    expect(titles(guide.visit(f"index.html?{filters}"))).to_have_text(found)


def test_filters_can_be_shared_gone_back_from_and_cleared(guide):
    page = guide.visit()
    page.get_by_label("Ciudad").select_option("bogota")
    page.get_by_label("Buscar").press_sequentially("nadie")
    expect(page.get_by_text("Ningún concierto")).to_be_visible()
    page.go_back()
    expect(titles(page)).to_have_text(["AC/DZ"])
    expect(titles(guide.visit(page.url))).to_have_text(["AC/DZ"])
    page.go_forward()
    page.get_by_role("button", name="Quitar los filtros").click()
    expect(page.get_by_role("status")).to_have_text(f"{len(SHOWS)} conciertos")
    assert page.url.endswith("index.html")


def is_clear_of_the_bar(page, element):
    bar, box = page.get_by_role("search").bounding_box(), element.bounding_box()
    return bar["y"] + bar["height"] <= box["y"] + 1 < 700


def test_a_concert_s_link_shows_it_whatever_the_filters(guide):
    for filters in ("", "?ciudad=bogota"):
        page = guide.visit(f"index.html{filters}#c-{guide.ids['Yarumo 121']}")
        assert is_clear_of_the_bar(page, page.get_by_text("Yarumo 121"))
    expect(guide.visit("index.html#c-0").get_by_text("ya no está")).to_be_visible()


def test_results_and_the_focus_stay_in_view(guide):
    page = guide.visit()
    page.locator("footer a").focus()
    for _ in range(30):
        page.keyboard.press("Shift+Tab")
        assert is_clear_of_the_bar(page, page.locator(":focus"))
    page.get_by_label("Ciudad").select_option("cali")
    assert is_clear_of_the_bar(page, titles(page).first)


def test_a_page_that_is_days_old_hides_what_has_passed_and_says_so(guide):
    page = guide.visit("index.html?q=cali+marzo", now="2027-03-06T15:00Z")
    expect(titles(page)).to_have_text(
        ["Temporada Nogal", "Festival Guadua", "Taquilla Loca", "Niebla Fina"]
    )
    expect(page.get_by_text("sin actualizarse")).to_be_visible()
    expect(guide.visit().get_by_text("sin actualizarse")).to_be_hidden()


def test_every_concert_is_listed_with_scripts_off(guide):
    page = guide.visit(java_script_enabled=False)
    assert set(titles(page).all_inner_texts()) == set(guide.ids)


def test_a_city_can_be_subscribed_to_and_one_concert_added(guide):
    page = guide.visit()
    page.get_by_text("Llévela a su calendario").click()
    link = page.get_by_label("Suscribirse: Medellín").get_attribute("href")
    assert link.startswith("webcal://127.") and link.endswith("/calendars/medellin.ics")
    with page.expect_download() as download:
        page.get_by_role("link", name="Agendar").first.click()
    assert "SUMMARY:D'Aquí" in download.value.path().read_text(encoding="utf-8")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("address", ["index.html", "bot.html"])
def test_axe_finds_nothing_and_nothing_scrolls_sideways(guide, address, scheme):
    page = guide.visit(address, width=320, color_scheme=scheme)
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
