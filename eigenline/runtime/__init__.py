"""The home folder, the embedded servers, their guard, and start-up."""
