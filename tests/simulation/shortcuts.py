"""What a long search need not compute twice. None of it changes how a run goes."""

from functools import lru_cache

import httpx

from daozhang.channels import keys
from daozhang.channels.wechat.gateway import WechatGateway
from daozhang.sandbox.keys import Identity
from daozhang.sandbox.world import World

_NONCE = "0" * 32
_remembered = lru_cache(maxsize=1_000_000)


def _by_identity(function):
    """For a key that cannot be hashed. Each is kept, so that no other takes its id."""
    known = {}
    by_id = _remembered(lambda key_id, *rest: function(known[key_id], *rest))

    def remembering(key, *rest):
        known[id(key)] = key
        return by_id(id(key), *rest)

    return remembering


def take(setattr=setattr):
    """Each distinct message is still signed and verified. With one nonce, far more recur."""
    stamp, nonce = WechatGateway.stamp, World.nonce
    # The dice are still thrown, so that a seed tells the same story without the shortcuts.
    setattr(WechatGateway, "stamp", lambda gateway: (stamp(gateway)[0], _NONCE))
    setattr(World, "nonce", lambda world: nonce(world) and _NONCE)
    setattr(keys, "sign", _remembered(keys.sign))
    setattr(keys, "verifies", _by_identity(keys.verifies))
    setattr(Identity, "sign", _remembered(Identity.sign))
    setattr(Identity, "signed", _remembered(Identity.signed))
    setattr(httpx._urls, "urlparse", lru_cache(maxsize=10_000)(httpx._urls.urlparse))
