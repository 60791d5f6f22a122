"""This application advises a database's indexes for a workload, and tunes its settings by PPO."""

from typing import TYPE_CHECKING

from proctor.extend import lazy_exports

if TYPE_CHECKING:
    from proctor.apps.database.optimizer import (
        ArangoDBOptimizer as ArangoDBOptimizer,
        PostgreSQLOptimizer as PostgreSQLOptimizer,
    )

__getattr__, __all__ = lazy_exports(__name__)
