"""LightningDataModules, their batches, and downloads."""
