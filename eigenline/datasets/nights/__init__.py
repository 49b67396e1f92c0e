"""What follows a night: its history, incidents, delivery and notifications, and recovery after a crash."""
