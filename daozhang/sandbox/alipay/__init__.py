"""Alipay's gateway.do, as the channel serves it."""
