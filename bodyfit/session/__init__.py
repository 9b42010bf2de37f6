"""From files to fits: finding takes, telling subjects apart, and running the stages."""
