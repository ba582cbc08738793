"""One Temporal workflow per payment, refund and transfer."""
