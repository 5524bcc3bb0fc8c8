"""Re-training that can be left alone: deliveries, drift, promotion, erasure and pruning."""
