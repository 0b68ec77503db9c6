"""The software that cases run on: lines, points, overlays and builds."""
