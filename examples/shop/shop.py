"""A tea shop on daozhang's hosted cashier. README.md beside this file says how to run it."""

import os
import sqlite3
import uuid
from typing import Annotated

from fastapi import FastAPI, Form, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from standardwebhooks import Webhook, WebhookVerificationError

from daozhang.client import AsyncClient, NoAnswer, Problem

app = FastAPI()
daozhang = AsyncClient(os.environ["DAOZHANG_URL"], os.environ["DAOZHANG_TOKEN"])
webhook = Webhook(os.environ["SHOP_WEBHOOK_SECRET"])
database = sqlite3.connect("shop.db", check_same_thread=False)
database.execute("CREATE TABLE IF NOT EXISTS shipments (order_id TEXT PRIMARY KEY)")


@app.get("/", response_class=HTMLResponse)
async def shelf() -> str:
    # The id is made with the form, so a second click is the same order.
    return f"""<h1>明前龙井 ¥18.00</h1><form method="post" action="/buy">
        <button name="order_id" value="{uuid.uuid4()}">Buy</button></form>"""


@app.post("/buy")
async def buy(order_id: Annotated[uuid.UUID, Form()], request: Request) -> RedirectResponse:
    try:
        payment = await daozhang.create_payment(
            id=order_id.hex,
            account="wechat",  # Only the first way to pay: the cashier offers the others.
            scene="qr",
            amount_fen=1800,
            subject="明前龙井",
            return_url=str(request.url_for("order", order_id=order_id.hex)),
        )
    except Problem as problem:
        raise HTTPException(409, problem.detail) from None
    except NoAnswer:
        raise HTTPException(503, "Reload this page to try the same order again.") from None
    return RedirectResponse(payment.cashier_url, 303)


@app.get("/orders/{order_id}", response_class=HTMLResponse)
async def order(order_id: str) -> str:
    shipped = database.execute("SELECT 1 FROM shipments WHERE order_id = ?", [order_id]).fetchone()
    return "Your tea is on its way." if shipped else "Not shipped yet. Reload in a moment."


@app.post("/daozhang", status_code=204)
async def hear(request: Request) -> None:
    try:
        event = webhook.verify(await request.body(), dict(request.headers))
    except (WebhookVerificationError, ValueError):
        raise HTTPException(400, "not signed by daozhang") from None
    if event["type"] == "payment.paid":
        with database:  # An event can arrive twice, and the key makes that harmless.
            database.execute("INSERT OR IGNORE INTO shipments VALUES (?)", [event["data"]["id"]])
