"""A Ray cluster on loopback, with a node for each JSON argument of environment variables, until input
ends."""

import json
import os
import sys

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    cluster = Cluster()
    for variables in sys.argv[1:]:
        os.environ.update(json.loads(variables))
        cluster.add_node(num_cpus=1, object_store_memory=10**8, include_dashboard=False)
    print(cluster.address, flush=True)
    sys.stdin.read()
