"""These programs send flows through networks."""

import numpy as np

from proctor.apps.lp.programs.draft import Draft
from proctor.apps.lp.programs.language import Program


def minimum_cost_flow(draft: Draft) -> Program:
    nodes = draft.members("ij", 5, 12)
    ring = np.roll(np.eye(nodes), 1, axis=1)
    draft.mask("arc", (ring + (draft.rng.random((nodes, nodes)) < 3 / nodes)) * (1 - np.eye(nodes)) > 0)
    source = draft.mask("source", np.arange(nodes) % 3 == 0)
    need = draft.table("need[i]", draft.scale(10, 2000) * (1 - source))
    draft.table("supply[i]", draft.margin() * source * need.sum() / source.sum(), 0.2)
    draft.table("capacity[i,j]", 1.5 * draft.margin() * need.max(), 0.3)
    draft.table("toll[i,j]", 6, 0.6)
    return draft.program("""
        flow[i,j] in 0 .. capacity[i,j] if arc[i,j]
        injected[i] in 0 .. supply[i] if source[i]
        conservation[i]: flow[j,i] + injected[i] - flow[i,j] == need[i]
        minimise: toll[i,j] flow[i,j] + injected[i]
    """)


def multicommodity_flow(draft: Draft) -> Program:
    nodes = draft.members("ij", 4, 8)
    goods = draft.members("k", 2, 5)
    ring = np.roll(np.eye(nodes), 1, axis=1)
    draft.mask("arc", (ring + (draft.rng.random((nodes, nodes)) < 3 / nodes)) * (1 - np.eye(nodes)) > 0)
    origin = draft.owner("origin", goods, nodes)
    draft.mask("target", np.roll(origin, nodes // 2, axis=1))
    amount = draft.table("amount[k]", draft.scale(5, 900))
    bulk = draft.table("bulk[k]", 1.5)
    draft.table("bandwidth[i,j]", 0.5 * draft.margin() * amount @ bulk, 0.25)
    draft.table("handling[i]", draft.margin() * amount.sum(), 0.15)
    draft.table("distance[i,j]", 120, 0.6)
    return draft.program("""
        f[k,i,j] if arc[i,j]
        node[k,i]: f[k,i,j] - f[k,j,i] == amount[k] origin[k,i] - amount[k] target[k,i]
        shared_capacity[i,j] if arc[i,j]: bulk[k] f[k,i,j] <= bandwidth[i,j]
        ? throughput[i]: f[k,j,i] <= handling[i]
        minimise: distance[i,j] f[k,i,j]
    """)


def network_design(draft: Draft) -> Program:
    plants = draft.members("p", 2, 4)
    hubs = draft.members("h", 3, 5)
    draft.members("c", 4, 10)
    need = draft.table("need[c]", draft.scale(20, 5000))
    draft.table("output[p]", draft.margin() * need.sum() / plants, 0.2)
    draft.table("handles[h]", 1.5 * draft.margin() * need.sum() / hubs, 0.2)
    draft.table("sites", 0.75 * hubs, whole=True)
    draft.table("trunk[p,h]", 2)
    draft.table("local[h,c]", 5)
    draft.table("rent[h]", need.sum())
    return draft.program("""
        inbound[p,h]
        outbound[h,c]
        opened[h] binary
        plant_capacity[p]: inbound[p,h] <= output[p]
        hub_balance[h]: inbound[p,h] == outbound[h,c]
        hub_capacity[h]: outbound[h,c] <= handles[h] opened[h]
        customer_demand[c]: outbound[h,c] >= need[c]
        ? max_hubs: opened[h] <= sites
        minimise: trunk[p,h] inbound[p,h] + local[h,c] outbound[h,c] + rent[h] opened[h]
    """)


def fleet(draft: Draft) -> Program:
    depots = draft.members("ij", 3, 5)
    draft.periods("t", 4, 7, cyclic=True)
    loads = draft.table("loads[i,j,t]", draft.scale(3, 40), whole=True)
    busiest = (loads * (1 - np.eye(depots))[..., None]).sum(axis=(0, 1)).max()
    draft.table("vehicles", 1.25 * draft.margin() * busiest, whole=True)
    draft.table("yard[i]", draft.margin() * busiest / depots, whole=True)
    draft.table("distance[i,j]", 200)
    return draft.program("""
        loaded[i,j,t] if differ[i,j]
        empty[i,j,t] if differ[i,j]
        parked[i,t] in 0 .. yard[i]
        trucks[i,t]: loaded[j,i,t-1] + empty[j,i,t-1] + parked[i,t-1] \
== loaded[i,j,t] + empty[i,j,t] + parked[i,t]
        carry[i,j,t] if differ[i,j]: loaded[i,j,t] == loads[i,j,t]
        fleet_size[t] if first[t]: loaded[i,j,t] + empty[i,j,t] + parked[i,t] <= vehicles
        minimise: distance[i,j] empty[i,j,t] + 5 parked[i,t]
    """)


def water_supply(draft: Draft) -> Program:
    wells = draft.members("w", 2, 5)
    zones = draft.members("z", 3, 6)
    steps = draft.periods("t", 4, 12)
    draft.sparse("piped", wells, zones, 0.75)
    use = draft.table("use[z,t]", draft.scale(20, 3000), 0.3)
    draft.table("pump[w]", 1.2 * draft.margin() * use.sum(axis=0).max() / wells, 0.2)
    draft.table("licence[w]", 1.2 * draft.margin() * use.sum() / wells, 0.2)
    tower = draft.table("tower[z]", 1.5 * use.sum(axis=1) / steps, 0.2)
    draft.table("opening[z]", 0.5 * tower, 0.1)
    draft.share("arrives[z]", 0.85, 0.97)
    draft.table("energy[w,t]", 0.12)
    return draft.program("""
        pumped[w,t] in 0 .. pump[w]
        sent[w,z,t] if piped[w,z]
        level[z,t] in 0.2 tower[z] .. tower[z]
        wellhead[w,t]: pumped[w,t] == sent[w,z,t]
        zone[z,t]: level[z,t-1] + opening[z] first[t] + arrives[z] sent[w,z,t] - level[z,t] == use[z,t]
        ? abstraction[w]: pumped[w,t] <= licence[w]
        minimise: energy[w,t] pumped[w,t]
    """)
