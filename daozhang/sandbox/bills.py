"""Which rows a day's bill holds, and when it is ready."""

from datetime import date

from daozhang.sandbox.accounts import Account
from daozhang.sandbox.records import BillKind, BillRow, Order
from daozhang.sandbox.units import DAY, HOUR, start_of
from daozhang.sandbox.world import World


def is_over(world: World, day: date) -> bool:
    return world.setting("ended", str(day)) is not None or world.clock() >= start_of(day) + DAY


def is_ready(world: World, day: date) -> bool:
    ended = world.setting("ended", str(day)) is not None
    return ended or world.clock() >= start_of(day) + DAY + 9 * HOUR


def cut_off(world: World, day: date) -> float:
    """A day that was ended early is billed up to that moment, until it is really over."""
    midnight = start_of(day) + DAY
    return midnight if world.clock() >= midnight else float(world.setting("ended", str(day)))


def served_rows(world: World, account: Account, day: date, kind: BillKind) -> list[BillRow]:
    end = cut_off(world, day)
    return [row for row in world.store.bills.get((account.name, day, kind), ()) if row.at <= end]


def order_behind(world: World, row: BillRow) -> Order:
    """The row's order, or a stand-in for a row that a test planted."""
    number = row.payment_number or row.number
    return world.store.get(Order, row.account, number) or Order(
        channel="wechat",
        account=row.account,
        number=number,
        channel_id=row.channel_id,
        amount_fen=row.amount_fen,
        state="",
        created_at=row.at,
        changed_at=row.at,
        expires_at=row.at,
        scene="qr",
        subject="其他系统的订单",
    )


def account_lines(row: BillRow) -> list[tuple[bool, int, int]]:
    """(Is it the fee, signed amount, balance after it): account bills list a fee on its own."""
    fee_fen = -row.direction * row.fee_fen
    lines = [(False, row.direction * row.settled_fen, row.balance_fen - fee_fen)]
    return [*lines, (True, fee_fen, row.balance_fen)] if fee_fen else lines
