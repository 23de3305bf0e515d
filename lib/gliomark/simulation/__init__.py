"""Replay the annotation loop on labelled cases, to plan a campaign."""
