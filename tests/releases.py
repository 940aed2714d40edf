"""What the records of the frozen state folders share."""

import shutil
import socket
from contextlib import contextmanager
from unittest.mock import patch

from bots import Bot, QuickClock


@contextmanager
def freezing(folder, addresses, outputs=("events.json", "status.json")):
    """A bot that works in `folder`. Its state and some of its outputs are left there."""
    look_up = socket.getaddrinfo

    def on_loopback(host, *args, **options):
        return look_up(addresses.get(host, [host])[0], *args, **options)

    bot = Bot(folder, QuickClock())
    with patch.object(socket, "getaddrinfo", on_loopback):
        yield bot
    for name in outputs:
        shutil.move(bot.public / name, folder)
    shutil.rmtree(bot.public)
    (bot.state / "lock").unlink()
