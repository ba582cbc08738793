"""Marked personal data and credentials go in, and are found nowhere that people can look."""

import asyncio
import base64
import io
import json
from urllib.parse import quote

import sqlalchemy as sa

from daozhang.ledger.rotation import sealed_columns
from daozhang.workers.monitoring import serve_monitoring
from daozhang.workers.ports import free_ports
from tests.api.serving import TOKENS, order, payout, serving, token
from tests.production.rig import SECRET, logging_to
from tests.support.stack import LEDGER_KEY, new_id, running_stack, until

NAME, LOGON, OPENID = "欧阳密探", "marked.payee@example.com", "o-marked-payee-77"
CARD, REFUND_CARD, BAD_BARCODE = "6222029999888877771", "6222029999888877772", "134999988887777123"
URL_TOKEN, WRONG_TOKEN = "marked-url-token", "marked-wrong-token"


def spellings(value):
    yield from (value.encode(), value.encode("gbk"), quote(value).encode())
    yield from (json.dumps(value)[1:-1].encode(), repr(value.encode())[2:-1].encode())
    yield base64.b64encode(value.encode()).rstrip(b"=")


def found_in(haystack, marks):
    return [mark for mark in marks if any(spelt in haystack for spelt in spellings(mark))]


class Traffic:
    """Drives the API, and keeps everything that it answers."""

    def __init__(self, api):
        self.api, self.sandbox = api, api.stack.sandbox
        self.answers, self.records, self.barcodes = [], [], []

    async def post(self, who, path, body, status):
        response = await self.api.post(who, path, body)
        self.answers.append(response.content)
        assert response.status_code in status, response.text

    async def run(self, kind, body, state, status=(200, 201, 202)):
        await self.post(
            "payout" if kind == "transfer" else "checkout", f"/v1/{kind}s", body, status
        )
        self.records.append((kind, body["id"]))
        await self.until(kind, body["id"], lambda record: record["state"] == state)

    async def until(self, kind, id, condition):
        async def probe():
            return condition((await self.api.get("ops", f"/v1/{kind}s/{id}")).json())

        await until(probe)

    async def transfers(self):
        self.sandbox.add_fault("alipay", "transfer", "drop_after_commit", times=1)
        self.sandbox.add_fault("wechat", "transfer", "server_error", times=1)
        self.sandbox.set_payee(LOGON, name="别人")
        card = payout(payee={"id": CARD, "id_type": "bank_card", "name": NAME})
        await asyncio.gather(
            self.run("transfer", card, "succeeded"),
            self.run("transfer", payout(payee={"id": LOGON, "name": NAME}), "failed"),
            self.run(
                "transfer",
                payout(account="wechat", payee={"id": OPENID, "name": NAME}),
                "awaiting_payee",
            ),
        )
        for status, body in [
            (409, card | {"payee": {"id": LOGON, "name": NAME}}),
            (422, payout(payee={"id": f"{LOGON} ", "name": NAME * 100})),
            (422, payout(payee=NAME)),
            (422, payout(account="wechat", payee=card["payee"])),
        ]:
            await self.post("payout", "/v1/transfers", body, [status])
        await self.post("checkout", "/v1/transfers", card, [403])

    async def tills(self, account):
        def scan(code):
            return order(account=account, scene="barcode", payer={"auth_code": code})

        pays, declines = (self.sandbox.issue_barcode(account, how) for how in ("pays", "declines"))
        self.barcodes += [pays, declines]
        await self.run("payment", scan(pays), "paid")
        for code in (declines, BAD_BARCODE, f"{BAD_BARCODE}x"):
            await self.post("checkout", "/v1/payments", scan(code), (200, 201, 202, 422))

    async def abnormal_refund(self):
        self.sandbox.set_refund_result("abnormal")
        payment = await self.api.stack.paid_payment()
        refund = {"id": new_id("R"), "payment_id": payment.id, "amount_fen": 300}
        await self.post("checkout", "/v1/refunds", refund, [202])
        self.records.append(("refund", refund["id"]))
        await self.until("refund", refund["id"], lambda record: record["case"])
        card = {"bank_type": "ICBC_DEBIT", "account": REFUND_CARD, "name": NAME}
        path = f"/v1/records/refund/{refund['id']}/redirect"
        self.sandbox.add_fault("wechat", "abnormal_refund", "busy", times=1)
        for to, status in [("merchant", [422]), ("buyer_card", [200, 202]), ("buyer_card", [200])]:
            await self.post("ops", path, {"to": to, "card": card}, status)


async def test_marked_values_are_found_nowhere_but_sealed_in_the_ledger(
    ledger_url, temporal_server, receiver, tmp_path
):
    port = free_ports(1)
    changes = {
        "only": ["wechat", "alipay"],
        "speed": 600,
        "tokens": TOKENS,
        "monitoring": {"api_port": port},
        "webhooks": {
            "shop": receiver.endpoint(f"/hook?key={URL_TOKEN}"),
            "dead": {"url": f"http://127.0.0.1:{free_ports(1)}/{URL_TOKEN}", "secrets": [SECRET]},
        },
        "alerts": {"chat": {"kind": "wecom", "url": f"{receiver.url}/send?key={URL_TOKEN}"}},
    }
    with logging_to(io.StringIO(), "DEBUG") as logs:
        async with (
            running_stack(ledger_url, temporal_server.address, **changes) as stack,
            serve_monitoring(stack.service.core, "api"),
            serving(stack) as api,
        ):
            traffic = Traffic(api)
            await asyncio.gather(
                traffic.transfers(),
                traffic.tills("wechat"),
                traffic.tills("alipay"),
                traffic.abnormal_refund(),
            )
            refused = await api.http.get(
                "/v1/events", headers={"Authorization": f"Bearer {WRONG_TOKEN}"}
            )
            dossiers = [await api.get("ops", f"/v1/records/{k}/{id}") for k, id in traffic.records]
            histories = [
                await stack.client.get_workflow_handle(f"{kind}/{id}").fetch_history()
                for kind, id in traffic.records
            ]
            places = {
                "answers": b"".join([*traffic.answers, refused.content]),
                "dossiers": b"".join(dossier.content for dossier in dossiers),
                "events": (await api.get("ops", "/v1/events", limit=1000)).content,
                "metrics": (await api.http.get(f"http://127.0.0.1:{port}/metrics")).content,
                "histories": b"".join(e.SerializeToString() for h in histories for e in h.events),
                "settings": repr(stack.service.settings).encode(),
            }
            sealed = await stack.service.core.ledger.read(
                lambda sql: [sql.scalars(sa.select(column)).all() for column in sealed_columns()]
            )
    places |= {
        "logs": logs.getvalue().encode(),
        "webhooks and alerts": b"".join(post.body for post in receiver.posts),
        "database": b"".join(path.read_bytes() for path in tmp_path.glob("ledger.db*")),
    }

    stored = [NAME, LOGON, OPENID, CARD, *traffic.barcodes]
    assert found_in(json.dumps(sealed).encode(), stored) == stored
    accounts = stack.table["accounts"]
    marks = [
        *(*stored, REFUND_CARD, BAD_BARCODE, URL_TOKEN, WRONG_TOKEN, token("ops"), token("payout")),
        *(SECRET, LEDGER_KEY, accounts["wechat"]["api_v3_key"]),
        *(account["private_key"].splitlines()[3] for account in accounts.values()),
    ]
    assert all(places.values())
    assert {place: found_in(text, marks) for place, text in places.items()} == {
        place: [] for place in places
    }
