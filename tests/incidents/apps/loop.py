"""Usage: loop.py PORT. An aiohttp server with handlers that block its event loop."""

import http.client
import sys
import time

from aiohttp import web


async def browse(_):
    return web.Response(text="ok")


async def retry_later(_):
    time.sleep(0.8)
    return web.Response(text="ok")


async def check_stock(request):
    peer = http.client.HTTPConnection(request.query["peer"])
    peer.request("HEAD", "/")
    return web.Response(status=peer.getresponse().status)


app = web.Application()
app.add_routes(web.get(f"/{each.__name__}", each) for each in (browse, retry_later, check_stock))
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
