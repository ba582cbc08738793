"""WeChat Pay and Alipay on the wire, with their own books."""
