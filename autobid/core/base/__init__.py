"""What every other folder of the core uses: arrays, units, keys, reasons and alerts."""
