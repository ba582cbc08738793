"""Bills in the channels' own formats, with invented trades, and ways to save them again."""

import csv
import io
import zipfile
from decimal import Decimal

import xlsxwriter

DAY = "2026-03-01"
WECHAT_HEADER = (
    "交易时间,公众账号ID,商户号,特约商户号,设备号,微信订单号,商户订单号,用户标识,交易类型,交易状态,"
    "付款银行,货币种类,应结订单金额,代金券金额,微信退款单号,商户退款单号,退款金额,充值券退款金额,"
    "退款类型,退款状态,商品名称,商户数据包,手续费,费率,订单金额,申请退款金额,费率备注"
)
ALIPAY_HEADER = (
    "支付宝交易号,商户订单号,业务类型,商品名称,创建时间,完成时间,门店编号,门店名称,操作员,终端号,"
    "对方账户,订单金额（元）,商家实收（元）,支付宝红包（元）,集分宝（元）,支付宝优惠（元）,"
    "商家优惠（元）,券核销金额（元）,券名称,商家红包消费金额（元）,卡消费金额（元）,"
    "退款批次号/请求号,服务费（元）,分润（元）,备注"
)
WECHAT_ID = "4200000263202603017700134212"
ALIPAY_ID = "2026030122001458860515315453"


def ticked(*cells):
    return ",".join(f"`{cell}" for cell in cells)


def wechat_row(state, number, *, at="10:00:07", paid=(0, 0), back=(0, 0), fee="0", name="茶"):
    """`paid` and `back` are the order or requested amount, then the settled one."""
    refund = state == "REFUND"
    return ticked(
        *(f"{DAY} {at}", "wxab8acd895ab1638a", "1900000109", "1900000200", "", WECHAT_ID, number),
        *("oPpEbyd5bPux-76f_ORHW7rtafkD", "NATIVE", state, "OTHERS", "CNY", paid[1], "0.00"),
        *(("50000709672026030108420787722", "R1") if refund else ("0", "0")),
        *(back[1], "0.00", *(("ORIGINAL", "PROCESSING") if refund else ("", ""))),
        *(name, "", fee, "0.60%", paid[0], back[0], ""),
    )


def wechat_trade(name="茶", copies=1):
    rows = [
        wechat_row("SUCCESS", "P1", paid=("1234.50", "1230.50"), fee="7.38300", name=name),
        wechat_row("REFUND", "P1", at="15:30:00", back=("20.00", "19.90"), fee="-0.11940"),
        wechat_row("SUCCESS", "P2", at="23:59:59", paid=("0.29", "0.29"), fee="0.00174"),
        wechat_row("REVOKED", "P2", at="23:59:59", back=("0.29", "0.29"), fee="-0.00174"),
    ]
    sums = ("1230.79", "20.19", "0", "7.2636", "1234.79", "20.29")
    return lines(
        WECHAT_HEADER,
        *rows * copies,
        "总交易单数,应结订单总金额,退款总金额,充值券退款总金额,手续费总金额,订单总金额,申请退款总金额",
        ticked(f"{4 * copies}.0", *(f"{Decimal(total) * copies:.2f}" for total in sums)),
    )


def wechat_fund_flow(name="货款"):
    def row(business, kind, direction, yuan, number):
        return ticked(
            *(f"{DAY} 09:00:00", WECHAT_ID, WECHAT_ID, business, kind, direction, yuan, "5000.00"),
            *("1900000109API", name, number),
        )

    return lines(
        "记账时间,微信支付业务单号,资金流水单号,业务名称,业务类型,收支类型,收支金额（元）,"
        "账户结余（元）,资金变更提交申请人,备注,业务凭证号",
        row("商家转账", "商家转账资金锁定", "支出", "1088.00", "T1"),
        row("商家转账", "商家转账资金退回", "收入", "1088.00", "T1"),
        row("交易", "交易", "收入", "10.00", "P1"),
        row("交易", "扣除交易手续费", "支出", "0.06", "P1"),
        row("充值/提现", "转账充值", "收入", "500.00", ""),
        "资金流水总笔数,收入笔数,收入金额,支出笔数,支出金额",
        ticked("5.0", "3.0", "1598.00", "2.0", "1088.06"),
    )


def alipay_frame(title, *body, footer=()):
    return lines(
        f"#支付宝{title}查询",
        "#账号：[20880000000000010156]",
        "#起始日期：[2026年03月01日 00:00:00]   终止日期：[2026年03月02日 00:00:00]",
        f"#-----------------{title}列表-----------------",
        *body,
        f"#-----------------{title}列表结束-----------------",
        *footer,
        "#导出时间：[2026年03月02日 05:40:00]",
    )


def alipay_trade(name="茶", copies=1, remark="", store="总店"):
    def row(kind, at, ordered, received, request, fee):
        return (
            f"{ALIPAY_ID}\t,P1\t,{kind}\t,{name},{DAY} 10:00:00,{DAY} {at},S1\t,{store}\t,\t,\t,"
            f"*三(138****00)\t,{ordered},{received},0.00,0.00,0.00,0.00,0.00,,0.00\t,0.00,"
            f"{request}\t,{fee},0.00,{remark}"
        )

    rows = [
        row("交易", "10:00:07", "1234.50", "1230.50", "", "-7.38"),
        row("退款", "15:30:00", "-20.00", "-20.00", "R1", "0.12"),
    ]
    footer = (
        f"#交易合计：{copies}笔，商家实收共{Decimal('1230.50') * copies}元，商家优惠共0.00元",
        f"#退款合计：{copies}笔，商家实收退款共-{20 * copies}.00元，商家优惠退款共0.00元",
    )
    return alipay_frame("业务明细", ALIPAY_HEADER, *rows * copies, footer=footer)


def alipay_summary():
    return alipay_frame(
        "业务汇总",
        "门店编号,门店名称,交易订单总笔数,退款订单总笔数,订单金额（元）,商家实收（元）,"
        "支付宝优惠（元）,商家优惠（元）,卡消费金额（元）,服务费（元）,分润（元）,实收净额（元）",
        "S1\t,总店\t,1,1,1214.50,1210.50,0.00,0.00,0.00,-7.26,0.00,1203.24",
        "合计,,1,1,1214.50,1210.50,0.00,0.00,0.00,-7.26,0.00,1203.24",
    )


def alipay_account(name="货款"):
    def row(number, received, spent, business):
        return (
            f"54632446537371\t,{ALIPAY_ID}\t,{number}\t,{name}\t,{DAY} 21:02:06,某甲\t,"
            f"{received},{spent},14533.03,支付宝,{business},"
        )

    return alipay_frame(
        "账务明细",
        "账务流水号,业务流水号,商户订单号,商品名称,发生时间,对方账号,收入金额（+元）,"
        "支出金额（-元）,账户余额（元）,交易渠道,业务类型,备注",
        row("T1", "0.00", "-1088.00", "转账"),
        row("T1", "1088.00", "0.00", "转账"),
        row("P1", "10.00", "0.00", "在线支付"),
        row("P1", "0.00", "-0.06", "收费"),
        row("", "500.00", "0.00", "转账"),
        footer=("#支出合计：2笔，共-1088.06元", "#收入合计：3笔，共1598.00元"),
    )


ALL_FOUR = [wechat_trade, wechat_fund_flow, alipay_trade, alipay_account]


def lines(*texts):
    return "".join(f"{text}\r\n" for text in texts)


def zipped(**members):
    """As Alipay zips: names in GBK, without the flag that says UTF-8."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for index, (name, content) in enumerate(members.items()):
            archive.writestr(str(index).rjust(len(name.encode("gbk")), "~"), content)
    packed = out.getvalue()
    for index, name in enumerate(members):
        packed = packed.replace(
            str(index).rjust(len(name.encode("gbk")), "~").encode(), name.encode("gbk")
        )
    return packed


def grid(text, cell=str):
    """The cells as a spreadsheet opens them, each line padded to the widest."""
    rows = [line.split(",") for line in text.splitlines()]
    width = max(map(len, rows))
    return [[cell(value) for value in row] + [""] * (width - len(row)) for row in rows]


def as_csv(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def as_xlsx(rows, first_row=0):
    out = io.BytesIO()
    options = {"in_memory": True, "default_date_format": "yyyy/m/d h:mm"}
    with xlsxwriter.Workbook(out, options) as workbook:
        workbook.add_worksheet("说明").write(0, 0, "三月对账")
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(first_row + index, 0, row)
    return out.getvalue()
