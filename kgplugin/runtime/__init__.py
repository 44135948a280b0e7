"""What a verb runs in: its context, jobs, look-ups and the models in memory."""
