"""Alipay's OpenAPI gateway."""
