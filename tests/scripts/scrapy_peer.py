"""The benchmark's work done with Scrapy, at its most polite and with its HTTP cache."""

import json
import sys
from pathlib import Path

import scrapy
from scrapy.crawler import CrawlerProcess

FOLDER = Path(sys.argv[1])
SOURCES = json.loads((FOLDER / "sources.json").read_text())["sources"]


class Agenda(scrapy.Spider):
    name = "agenda"
    start_urls = [source["start"][0] for source in SOURCES]

    def parse(self, response):
        yield from response.follow_all(css='a[href*="/e/"]', callback=self.parse_show)

    def parse_show(self, response):
        for block in response.css('script[type="application/ld+json"]::text').getall():
            yield json.loads(block)


process = CrawlerProcess(
    {
        "ROBOTSTXT_OBEY": True,
        "CONCURRENT_REQUESTS": 64,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
        "DOWNLOAD_DELAY": 1,
        "RANDOMIZE_DOWNLOAD_DELAY": False,
        "COOKIES_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
        "LOG_LEVEL": "ERROR",
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_DIR": str(FOLDER / "cache"),
        "HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy",
        "FEEDS": {str(FOLDER / "items.json"): {"format": "json", "overwrite": True}},
    }
)
process.crawl(Agenda)
process.start()
