"""Trade and account bills: a zip of two GBK files, behind a link that lasts 30 seconds."""

import csv
import io
import zipfile
from dataclasses import dataclass
from datetime import date
from urllib.parse import parse_qsl

from daozhang.sandbox import bills
from daozhang.sandbox.accounts import ACCOUNTS
from daozhang.sandbox.alipay.call import AlipayCall, Answer
from daozhang.sandbox.alipay.trades import LOGON_ID
from daozhang.sandbox.call import Call
from daozhang.sandbox.faults import Fault
from daozhang.sandbox.records import BillRow
from daozhang.sandbox.units import DAY, beijing, start_of, wall_time, yuan
from daozhang.sandbox.wire import Refusal, Request, Response, Silence
from daozhang.sandbox.world import World

DOWNLOAD_PATH = "/downloadBillFile.resource"

_TRADE_COLUMNS = (
    "支付宝交易号,商户订单号,业务类型,商品名称,创建时间,完成时间,门店编号,门店名称,操作员,终端号,"
    "对方账户,订单金额（元）,商家实收（元）,支付宝红包（元）,集分宝（元）,支付宝优惠（元）,"
    "商家优惠（元）,券核销金额（元）,券名称,商家红包消费金额（元）,卡消费金额（元）,"
    "退款批次号/请求号,服务费（元）,分润（元）,备注"
)
_TRADE_SUMMARY = (
    "门店编号,门店名称,交易订单总笔数,退款订单总笔数,订单金额（元）,商家实收（元）,"
    "支付宝优惠（元）,商家优惠（元）,卡消费金额（元）,服务费（元）,分润（元）,实收净额（元）"
)
_ACCOUNT_COLUMNS = (
    "账务流水号,业务流水号,商户订单号,商品名称,发生时间,对方账号,收入金额（+元）,支出金额（-元）,"
    "账户余额（元）,交易渠道,业务类型,备注"
)
_ACCOUNT_SUMMARY = "类型,收入笔数,收入金额（+元）,支出笔数,支出金额（-元）,总金额（元）"
_BUSINESS = {
    "payment": "在线支付",
    "transfer": "转账",
    "transfer_back": "转账退票",
    "top_up": "充值",
    "withdrawal": "提现",
    **dict.fromkeys(("share", "share_received"), "交易分账"),
    **dict.fromkeys(("share_return", "share_given_back"), "退分账"),
    **dict.fromkeys(("unfreeze_out", "unfreeze_in"), "分账解冻"),
}
_ERROR_PAGE = Response(
    200, b"<html><body>Link expired</body></html>", {"Content-Type": "text/html"}
)


@dataclass
class _Sheet:
    columns: str
    lines: list[list[str]]
    footer: tuple[str, ...] = ()


def download_url(call: AlipayCall) -> Answer:
    world, account = call.world, call.account
    bill_type = call.fields.get("bill_type")
    try:
        day = date.fromisoformat(str(call.fields.get("bill_date")))
    except ValueError:
        day = None
    if day is None or str(day) != call.fields["bill_date"] or not bills.is_over(world, day):
        raise Refusal("isv.invalid_arguments", "入参不合法")
    if bill_type not in ("trade", "signcustomer"):
        raise Refusal("TYPE_NOT_SUPPORTED", "此账单类型不支持下载")
    is_trade = bill_type == "trade"
    rows = []
    if bills.is_ready(world, day):
        rows = bills.served_rows(world, account, day, "trade" if is_trade else "funds")
    if is_trade and not world.switches.alipay_bill_lists_cancelled:
        cancelled = {row.number for row in rows if row.kind == "reversal"}
        rows = [row for row in rows if row.kind == "refund" or row.number not in cancelled]
    if not rows:
        raise Refusal("isp.bill_not_exist", "账单不存在")

    title = "业务" if is_trade else "账务"
    detail, summary = (_trade_sheets if is_trade else _account_sheets)(world, rows)
    holder = f"{account.merchant_id}0156"
    stem = f"{holder}_{day:%Y%m%d}"
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for suffix, kind, sheet in (("(汇总)", "汇总", summary), ("", "明细", detail)):
            text = _render(sheet, title + kind, holder, day)
            name = _GbkMember(f"{stem}_{title}明细{suffix}.csv")
            members.writestr(name, text.encode("gbk", "replace"), zipfile.ZIP_DEFLATED)
    token = world.offer_download(account, archive.getvalue(), 30)
    link = f"{DOWNLOAD_PATH}?bizType={bill_type}&downloadFileName={stem}.csv.zip&token={token}"
    return {"bill_download_url": f"{world.base_url}{link}&userId={account.name}"}


def download(world: World, request: Request) -> Response | Silence:
    fields = dict(parse_qsl(request.query))
    account = ACCOUNTS.get(fields.get("userId", ""))
    if account is None or account.channel != "alipay":
        return _ERROR_PAGE
    return _Download(
        world=world, account=account, operation="download", number=None, fields=fields
    ).answer()


class _Download(Call):
    def commit(self) -> Response:
        _, lapses_at, content = self.world.downloads.get(self.fields.get("token", ""), ("", 0, b""))
        if lapses_at <= self.world.clock():
            return _ERROR_PAGE
        if self.meets("bad_signature"):  # The file has no signature, so it arrives cut off.
            content = content[: len(content) // 2]
        return Response(200, content, {"Content-Type": "application/octet-stream"})

    def refuse(self, fault: Fault) -> Response:
        return Response(429 if fault.name == "rate_limit" else 503)


class _GbkMember(zipfile.ZipInfo):
    """zipfile has no public way to write a name that is neither ASCII nor UTF-8."""

    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        is_utf8 = 0x800  # Newer Pythons set this flag on every member.
        return self.filename.encode("gbk"), self.flag_bits & ~is_utf8


def _render(sheet: _Sheet, title: str, holder: str, day: date) -> str:
    def stamp(offset: float) -> str:
        at = beijing(start_of(day) + offset)
        return f"[{at.year}年{at.month:02}月{at.day:02}日 {at:%H:%M:%S}]"

    rule, table = "-" * 40, io.StringIO()
    csv.writer(table).writerows(sheet.lines)
    lines = [
        f"#支付宝{title}查询",
        f"#账号：[{holder}]",
        f"#起始日期：{stamp(0)}   终止日期：{stamp(DAY)}",
        f"#{rule}{title}列表{rule}",
        sheet.columns,
        table.getvalue().removesuffix("\r\n"),
        f"#{rule}{title}列表结束{rule}",
        *sheet.footer,
        f"#导出时间：{stamp(DAY + 20400)}",
    ]
    return "\r\n".join(lines) + "\r\n"


def _tabbed(values: list[str], columns: tuple[int, ...]) -> list[str]:
    return [value + "\t" * (index in columns) for index, value in enumerate(values, 1)]


def _trade_sheets(world: World, rows: list[BillRow]) -> tuple[_Sheet, _Sheet]:
    lines = []
    for row in rows:
        order, sign, paid = bills.order_behind(world, row), row.direction, row.kind == "payment"
        values = [order.channel_id, order.number, "交易" if paid else "退款", order.subject]
        values += [wall_time(order.created_at), wall_time(row.at), order.echoed.get("store_id", "")]
        values += ["", order.echoed.get("operator_id", ""), order.echoed.get("terminal_id", "")]
        values += [f"*三({LOGON_ID})", yuan(sign * row.amount_fen)]
        values += [yuan(sign * row.settled_fen), *["0.00"] * 3, yuan(sign * row.coupon_fen)]
        values += ["0.00", "", "0.00", "0.00", "" if paid else row.number]
        values += [yuan(-sign * row.fee_fen), "0.00", order.echoed.get("body", "")]
        lines.append(_tabbed(values, (1, 2, 3, 7, 8, 9, 10, 11, 20, 22)))

    def total(name: str, among: list[BillRow] = rows, sign: int = 1) -> str:
        return yuan(sum(sign * row.direction * getattr(row, name) for row in among))

    payments = [row for row in rows if row.kind == "payment"]
    refunds = [row for row in rows if row.kind != "payment"]
    footer = tuple(
        f"#{label}合计：{len(among)}笔，商家实收{word}共{total('settled_fen', among)}元，"
        f"商家优惠{word}共{total('coupon_fen', among)}元"
        for label, word, among in (("交易", "", payments), ("退款", "退款", refunds))
    )
    sums = [str(len(payments)), str(len(refunds)), total("amount_fen"), total("settled_fen")]
    sums += ["0.00", total("coupon_fen"), "0.00", total("fee_fen", sign=-1), "0.00"]
    sums.append(yuan(sum(row.change_fen for row in rows)))
    summary = _Sheet(_TRADE_SUMMARY, [["\t", "\t", *sums], ["合计", "", *sums]])
    return _Sheet(_TRADE_COLUMNS, lines, footer), summary


def _account_sheets(world: World, rows: list[BillRow]) -> tuple[_Sheet, _Sheet]:
    lines, changes = [], []
    for row in rows:
        order = bills.order_behind(world, row) if row.number and row.fund == "trading" else None
        about = [row.channel_id, row.number, ""]
        if order:
            about = [order.channel_id, order.number, order.subject]
        for is_fee, change_fen, balance_fen in bills.account_lines(row):
            changes.append(change_fen)
            business = "收费" if is_fee else _BUSINESS.get(row.kind, "交易退款")
            values = [f"{beijing(row.at):%Y%m%d}{len(changes):08}", *about, wall_time(row.at)]
            values += [f"*三({LOGON_ID})", yuan(max(change_fen, 0)), yuan(min(change_fen, 0))]
            values += [yuan(balance_fen), "支付宝", business, ""]
            lines.append(_tabbed(values, (1, 2, 3, 4, 6)))
    ins, outs = [fen for fen in changes if fen >= 0], [fen for fen in changes if fen < 0]
    footer = (
        f"#支出合计：{len(outs)}笔，共{yuan(sum(outs))}元",
        f"#收入合计：{len(ins)}笔，共{yuan(sum(ins))}元",
    )
    sums = [str(len(ins)), yuan(sum(ins)), str(len(outs)), yuan(sum(outs)), yuan(sum(changes))]
    return _Sheet(_ACCOUNT_COLUMNS, lines, footer), _Sheet(_ACCOUNT_SUMMARY, [["合计", *sums]])
