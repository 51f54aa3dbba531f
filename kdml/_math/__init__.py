"""The mathematics: arrays in, arrays out. Imports nothing from the other layers."""
