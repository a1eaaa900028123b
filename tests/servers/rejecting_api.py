"""A proxy in front of the Prefect API that refuses artifacts, as Prefect Cloud does past its size limit."""

import asyncio
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

_REFUSAL = b'HTTP/1.1 413 Too Large\r\nContent-Type: application/json\r\nContent-Length: 17\r\n\r\n{"detail":"7654"}'


@contextmanager
def rejecting_artifacts(api_url):
    """Yields the API's address behind the proxy."""

    async def relay(reader, writer, answer=None):
        with suppress(ConnectionError):
            refusing = False
            while data := await reader.read(2**16):
                if answer and data.startswith((b"POST ", b"GET ", b"PATCH ", b"PUT ")):
                    refusing = data.startswith(b"POST /api/artifacts/ ")
                    answer.write(_REFUSAL if refusing else b"")
                writer.write(b"" if refusing else data)
        writer.close()

    async def connect(client_reader, client_writer):
        api_reader, api_writer = await asyncio.open_connection("127.0.0.1", urlsplit(api_url).port)
        await asyncio.gather(relay(client_reader, api_writer, client_writer), relay(api_reader, client_writer))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/api"
    finally:
        # The loop goes on for the connection that Prefect's event client keeps open.
        loop.call_soon_threadsafe(server.close)
