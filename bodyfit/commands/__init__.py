"""One module for each command. Each holds the command's Python call, which `bodyfit` itself exports."""
