"""Predicts the missing facts of a knowledge graph and proves each answer."""
