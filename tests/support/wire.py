"""Messages caught on their way, so that a test decides when they arrive."""

import httpx

from daozhang.sandbox import Sandbox


class Callbacks(httpx.AsyncBaseTransport):
    """Hands the sandbox's callbacks to the service, byte for byte, or keeps them in `held`."""

    def __init__(self):
        self.service = None
        self.holding = False
        self.held = []
        self.answers = []

    async def handle_async_request(self, request):
        await request.aread()
        if self.holding:
            self.held.append(request)
            return httpx.Response(200, content=b"success")
        answer = await self.deliver(request)
        return httpx.Response(answer.status, content=answer.body)

    async def deliver(self, request, account=None):
        account = account or request.url.path.rpartition("/")[2]
        answer = await self.service.notifications.receive(account, request.headers, request.content)
        self.answers.append(answer)
        return answer


def is_acknowledged(answer):
    return 200 <= answer.status < 300 and answer.body in (b"success", b'{"code":"SUCCESS"}')


class RecordingSandbox(Sandbox):
    """Keeps each gateway request as it arrived. Passing one to `handle` makes it land late."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._received = []

    def handle(self, request):
        log = self._world.faults.log
        latest = log[-1] if log else None
        answer = super().handle(request)
        if log and log[-1] is not latest:
            self._received.append((log[-1].operation, request))
        return answer

    def received(self, operation):
        return [request for name, request in self._received if name == operation]
