"""`fls bench`: how fast each device is on this machine."""
