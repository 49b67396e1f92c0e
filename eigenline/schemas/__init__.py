"""Contracts: pydantic models for the settings, and pandera schemas for the tables that go in and come out."""
