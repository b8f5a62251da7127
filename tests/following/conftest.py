from tests.mailbox.conftest import any_place, pooled_dsn
from tests.processes import spawn
from tests.redis.servers import redis_cluster

__all__ = ["any_place", "pooled_dsn", "redis_cluster", "spawn"]
