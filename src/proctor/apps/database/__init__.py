"""Tuning a database's settings for a workload, by PPO on a model of the trials so far."""

from typing import TYPE_CHECKING

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.apps.database.optimizer import ArangoDBOptimizer, PostgreSQLOptimizer

__all__ = ["ArangoDBOptimizer", "PostgreSQLOptimizer"]
__getattr__ = exports(__name__, dict.fromkeys(__all__, "apps.database.optimizer"))
