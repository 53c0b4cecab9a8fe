"""Sends the overhead benchmark's kinds of traffic through a proxy, for profile-guided optimisation.

It needs only Python, and sends traffic only to servers that it starts on loopback.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from harness import Proxy, arguments, call, running, serve
from overhead import AUTH, CONFIG, EXPERIMENT, GROUP, HEADERS, HERE, MESSAGES, TOKEN, check_sound

CONNECTIONS = 16
GUARD = "guards = [{ policy = 'redact', on = ['forward', 'reply'] }]\n"


def load(proxy: Proxy, route: str, body: bytes, calls: int) -> None:
    """Each connection makes that many calls."""

    def converse(_: int) -> None:
        with closing(HTTPConnection(urlsplit(proxy.url).netloc)) as connection:
            for _ in range(calls):
                connection.request("POST", f"/agents/{route}", body, HEADERS | {"Authorization": f"Bearer {TOKEN}"})
                connection.getresponse().read()

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(converse, range(CONNECTIONS)))
    check_sound(proxy)


def main() -> None:
    binary = arguments(__doc__).parse_args().binary
    plain, streamed = MESSAGES["1 kB of text"], call([{"text": "Tell me more."}], "SendStreamingMessage")
    with running(sys.executable, str(HERE / "agent.py")) as process:
        assert process.stdout
        agent = f"http://127.0.0.1:{int(process.stdout.readline())}"
        config = CONFIG.format(agent=agent)
        with serve(binary, config + GROUP.format(agent=agent)) as proxy:
            load(proxy, "small", plain, 600)
            load(proxy, "pair", plain, 600)
            load(proxy, "small", MESSAGES["330 kB"], 200)
            load(proxy, "echo", MESSAGES["330 kB"], 100)
            load(proxy, "small", MESSAGES["3.3 MB"], 10)
            load(proxy, "tokens", streamed, 20)
        for feature in [AUTH, EXPERIMENT, GUARD]:
            with serve(binary, feature + config, {"token": TOKEN.encode()}) as proxy:
                load(proxy, "small", plain, 600)
                load(proxy, "tokens", streamed, 10)


if __name__ == "__main__":
    main()
