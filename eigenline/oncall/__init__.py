"""What the person on call can look up and do about a data set. The commands and the served pages both call this."""
