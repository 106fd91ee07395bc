"""Simulation studies, and the planner that runs them to find how much data a model needs.

A `StudyDesign` lists `Scenario`s: a truth at one size, under the study's `Conditions`. `replication.replicate` turns
some of a scenario's replications into `Records`; each depends on its own seed alone. `runner` spreads that work
over `Workers` and keeps it in a `Store`, and `measures` and `tables` sum the records up.
"""
