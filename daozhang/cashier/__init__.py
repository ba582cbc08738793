"""The hosted page on which a buyer pays."""
