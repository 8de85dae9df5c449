"""What a job runs on: its ranks, devices and memory, the DGL import and the console."""
