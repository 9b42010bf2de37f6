"""The work on one take, in this process and with no output folder: reading, cleaning, calibrating and solving."""
