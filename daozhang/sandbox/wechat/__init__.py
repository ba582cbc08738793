"""WeChat Pay API v3, as the channel serves it."""
