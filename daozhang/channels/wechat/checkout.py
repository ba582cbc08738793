"""From an accepted order to what the buyer's front end needs."""

from urllib.parse import quote

from daozhang.channels import keys
from daozhang.channels.base import Frozen
from daozhang.channels.fields import Fields, required
from daozhang.channels.wechat.gateway import WechatGateway, signed_lines
from daozhang.channels.wechat.reading import MAX_CREDENTIAL_LENGTH
from daozhang.model.clock import HOUR, MINUTE
from daozhang.model.outcomes import Credential
from daozhang.model.states import Scene

_LIFETIME = 2 * HOUR
_H5_LIFETIME = 5 * MINUTE


def credential(fields: Fields, trade: Frozen, gateway: WechatGateway) -> Credential:
    scene = Scene(trade["scene"])
    if scene is Scene.QR:
        code_url = required(fields, "code_url", MAX_CREDENTIAL_LENGTH)
        return Credential({"kind": "qr", "code_url": code_url}, _LIFETIME)
    if scene is Scene.H5:
        url = required(fields, "h5_url", MAX_CREDENTIAL_LENGTH)
        if trade["return_url"]:
            url += f"{'&' if '?' in url else '?'}redirect_url={quote(trade['return_url'], safe='')}"
        return Credential({"kind": "redirect", "url": url}, _H5_LIFETIME)

    prepay_id = required(fields, "prepay_id")
    package = prepay_id if scene is Scene.APP else f"prepay_id={prepay_id}"
    timestamp, nonce = gateway.stamp()
    message = signed_lines(trade["app_id"], timestamp, nonce, package)
    signature = keys.sign(gateway.keyring.private_key, message)
    params = {"appId": trade["app_id"], "timeStamp": timestamp, "nonceStr": nonce}
    if scene is Scene.APP:
        params |= {"partnerId": trade["mch_id"], "prepayId": prepay_id, "sign": signature}
        params |= {"packageValue": "Sign=WXPay", "package": "Sign=WXPay"}  # Android; iOS.
        return Credential({"kind": "app", "params": params}, _LIFETIME)
    params |= {"package": package, "signType": "RSA", "paySign": signature}
    if scene is Scene.MINI_PROGRAM:
        del params["appId"]  # Signed, but not passed to wx.requestPayment.
    return Credential({"kind": "jsapi", "params": params}, _LIFETIME)
