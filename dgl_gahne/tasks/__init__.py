"""What a network is trained on. A task owns its targets, head, loss, scores and predictions."""
