"""Takes WeChat Pay and Alipay payments, refunds and transfers to their true final state."""
