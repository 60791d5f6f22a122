"""This application tunes a database's settings for a workload, by PPO on a model of the trials so far."""

from typing import TYPE_CHECKING

from proctor.extend import lazy_exports

if TYPE_CHECKING:
    from proctor.apps.database.optimizer import (
        ArangoDBOptimizer as ArangoDBOptimizer,
        PostgreSQLOptimizer as PostgreSQLOptimizer,
    )

__getattr__, __all__ = lazy_exports(__name__)
