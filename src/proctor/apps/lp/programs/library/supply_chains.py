"""These programs make, buy, store and ship goods."""

import numpy as np

from proctor.apps.lp.programs.draft import Draft
from proctor.apps.lp.programs.language import Program


def transport(draft: Draft) -> Program:
    plants = draft.members("i", 2, 6)
    markets = draft.members("j", 3, 10)
    draft.sparse("route", plants, markets, 0.85)
    demand = draft.table("demand[j]", draft.scale(20, 9000))
    draft.table("supply[i]", draft.margin() * demand.sum() / plants, 0.2)
    draft.table("lane", 0.9 * demand.max())
    draft.table("freight[i,j]", 4, 0.5)
    return draft.program(f"""
        ship[i,j] if route[i,j]
        supply_limit[i]: ship[i,j] <= supply[i]
        meet_demand[j]: ship[i,j] {draft.rng.choice([">=", "=="])} demand[j]
        ? lane_cap[i,j]: ship[i,j] <= lane
        minimise: freight[i,j] ship[i,j]
    """)


def lot_sizing(draft: Draft) -> Program:
    draft.members("i", 2, 5)
    draft.periods("t", 4, 12)
    demand = draft.table("demand[i,t]", draft.scale(20, 2000), whole=True)
    hours = draft.table("hours[i]", draft.scale(0.05, 3))
    load = (hours @ demand).mean()
    draft.table("changeover[i]", 0.03 * load)
    draft.table("available[t]", 1.15 * draft.margin() * load, 0.06)
    draft.table("opening[i]", 0.5 * demand.mean(axis=1), whole=True)
    draft.table("big_m", 10 ** np.ceil(np.log10(2 * demand.max())), 0)
    draft.table("warehouse", 1.5 * demand.sum(axis=0).mean())
    draft.table("setup_cost[i]", demand.mean())
    return draft.program("""
        make[i,t]
        stock[i,t]
        setup[i,t] binary
        inventory_balance[i,t]: stock[i,t-1] + opening[i] first[t] + make[i,t] - demand[i,t] == stock[i,t]
        capacity[t]: hours[i] make[i,t] + changeover[i] setup[i,t] <= available[t]
        setup_link[i,t]: make[i,t] <= big_m setup[i,t]
        ? storage[t]: stock[i,t] <= warehouse
        ? safety[i,t]: stock[i,t] >= 0.2 opening[i]
        minimise: 2 make[i,t] + 0.3 stock[i,t] + setup_cost[i] setup[i,t]
    """)


def product_mix(draft: Draft) -> Program:
    products = draft.members("p", 3, 8)
    machines = draft.members("m", 2, 5)
    draft.periods("t", 1, 6)
    needs = draft.rng.random((machines, products)) < 0.8
    time = draft.table("time[m,p]", draft.scale(0.05, 40) * needs, 0.5)
    market = draft.table("market[p,t]", draft.scale(50, 3000), whole=True)
    draft.table("promised[p]", 0.6 * market.min(axis=1), 0.15, whole=True)
    draft.table("hours[m,t]", 0.6 * draft.margin() * (time @ market).mean(axis=1, keepdims=True) + 1, 0.08)
    draft.table("shelf", 0.3 * market.mean(), whole=True)
    draft.table("profit[p]", 9)
    return draft.program("""
        produce[p,t]
        sell[p,t] in promised[p] .. market[p,t]
        hold[p,t] in 0 .. shelf
        flow[p,t]: hold[p,t-1] + produce[p,t] == sell[p,t] + hold[p,t]
        machine_hours[m,t]: time[m,p] produce[p,t] <= hours[m,t]
        maximise: profit[p] sell[p,t] - 0.5 hold[p,t]
    """)


def facility_location(draft: Draft) -> Program:
    sites = draft.members("f", 3, 7)
    draft.members("c", 5, 14)
    demand = draft.table("demand[c]", draft.scale(10, 900), whole=True)
    draft.table("capacity[f]", 1.6 * draft.margin() * demand.sum() / sites, 0.25)
    rent = draft.table("rent[f]", draft.scale(1e3, 1e6), 0.25)
    draft.table("funds", 0.75 * rent.sum())
    draft.table("distance[f,c]", 60, 0.6)
    return draft.program("""
        built[f] binary
        served[f,c] in 0 .. 1
        assignment[c]: served[f,c] == 1
        site_capacity[f]: demand[c] served[f,c] <= capacity[f] built[f]
        ? only_if_built[f,c]: served[f,c] <= built[f]
        ? investment: rent[f] built[f] <= funds
        minimise: rent[f] built[f] + demand[c] distance[f,c] served[f,c]
    """)


def farm(draft: Draft) -> Program:
    crops = draft.members("c", 3, 6)
    fields = draft.members("f", 2, 6)
    draft.periods("t", 3, 6)
    area = draft.table("area[f]", draft.scale(8, 600))
    harvest = draft.table("harvest[c,f]", 6, 0.3)
    labour = draft.table("labour[c,t]", 4, 0.4)
    water = draft.table("water[c]", draft.scale(2, 5000))
    usual = area.sum() / crops
    draft.table("contract[c]", usual * harvest.mean(axis=1) / draft.margin(), 0.15)
    draft.table("hands[t]", 0.8 * draft.margin() * usual * labour.sum(axis=0), 0.1)
    draft.table("quota", draft.margin() * usual * water.sum())
    draft.table("casuals", 0.1 * usual * labour.sum() / fields)
    draft.table("price[c]", 190)
    return draft.program("""
        planted[c,f]
        tonnes[c]
        hired[t] in 0 .. casuals
        land[f]: planted[c,f] <= area[f]
        crop[c]: tonnes[c] == harvest[c,f] planted[c,f]
        contracted[c]: tonnes[c] >= contract[c]
        work[t]: labour[c,t] planted[c,f] <= hands[t] + hired[t]
        ? irrigation: water[c] planted[c,f] <= quota
        ? rotation[c,f]: planted[c,f] <= 0.6 area[f]
        maximise: price[c] tonnes[c] - 12 hired[t]
    """)


def distribution(draft: Draft) -> Program:
    plants = draft.members("f", 2, 3)
    draft.members("s", 2, 5)
    draft.members("p", 2, 3)
    draft.periods("t", 4, 8)
    sales = draft.table("sales[p,s,t]", draft.scale(10, 900), whole=True)
    weight = draft.table("weight[p]", draft.scale(0.5, 40))
    draft.table("opening[p,s]", 1.5 * sales.max(axis=2), 0.05, whole=True)
    draft.table("line[p,f]", draft.margin() * sales.sum(axis=1).mean(axis=1, keepdims=True) / plants, 0.15)
    carried = np.einsum("p,pst->st", weight, sales).mean()
    draft.table("payload", carried / 2)
    draft.table("lorries[f]", 3 * draft.margin() * sales.shape[1] / plants, 0.15, whole=True)
    draft.table("trip[f,s]", 300)
    return draft.program("""
        sent[p,f,s,t]
        trips[f,s,t] integer
        shelf[p,s,t]
        production[p,f,t]: sent[p,f,s,t] <= line[p,f]
        store[p,s,t]: shelf[p,s,t] == shelf[p,s,t-1] + opening[p,s] first[t] + sent[p,f,s,t-1] - sales[p,s,t]
        truck_load[f,s,t]: weight[p] sent[p,f,s,t] <= payload trips[f,s,t]
        trucks_available[f,t]: trips[f,s,t] <= lorries[f]
        minimise: trip[f,s] trips[f,s,t] + 0.2 shelf[p,s,t] + sent[p,f,s,t]
    """)


def assembly(draft: Draft) -> Program:
    products = draft.members("p", 2, 4)
    parts = draft.members("c", 3, 7)
    draft.periods("t", 4, 10)
    uses = draft.sparse("uses", parts, products, 0.6)
    recipe = draft.table("recipe[c,p]", 3, 0.5, whole=True)
    orders = draft.table("orders[p,t]", draft.scale(15, 800), 0.25, whole=True)
    usual = (uses * recipe) @ orders.mean(axis=1)
    draft.table("opening[c]", 1.6 * usual, 0.1, whole=True)
    draft.table("delivery[c]", draft.margin() * usual, 0.1, whole=True)
    minutes = draft.table("minutes[p]", 18)
    draft.table("shift", draft.margin() * (minutes @ orders).mean())
    draft.table("price[c]", 4, 0.7)
    return draft.program("""
        assembled[p,t]
        finished[p,t]
        late[p,t]
        ordered[c,t] in 0 .. delivery[c]
        bin[c,t]
        goods[p,t]: finished[p,t-1] - late[p,t-1] + assembled[p,t] - finished[p,t] + late[p,t] == orders[p,t]
        parts[c,t]: bin[c,t] == bin[c,t-1] + opening[c] first[t] + ordered[c,t-1] \
- uses[c,p] recipe[c,p] assembled[p,t]
        line_time[t]: minutes[p] assembled[p,t] <= shift
        no_backlog[p]: last[t] late[p,t] <= 0
        minimise: price[c] ordered[c,t] + finished[p,t] + 9 late[p,t] + 0.1 bin[c,t]
    """)


def procurement(draft: Draft) -> Program:
    vendors = draft.members("v", 3, 6)
    items = draft.members("i", 3, 7)
    draft.sparse("offers", vendors, items, 0.85)
    need = draft.table("need[i]", draft.scale(100, 20000), whole=True)
    draft.table("most[v,i]", 2 * draft.margin() * need / vendors, 0.2, whole=True)
    price = draft.table("price[v,i]", draft.scale(1, 80), 0.25)
    spend = price.mean(axis=0) @ need
    draft.table("minimum_order[v]", 0.3 * spend / vendors)
    draft.table("funds", draft.scale(1.05, 1.4) * spend)
    faults = draft.table("faults[v]", 0.02)
    draft.table("tolerated", 1.25 * faults.mean())
    draft.table("panel", 0.8 * vendors, whole=True)
    return draft.program("""
        quantity[v,i] if offers[v,i]
        selected[v] binary
        requirement[i]: quantity[v,i] >= need[i]
        vendor_capacity[v,i] if offers[v,i]: quantity[v,i] <= most[v,i] selected[v]
        ? min_spend[v]: price[v,i] quantity[v,i] >= minimum_order[v] selected[v]
        ? quality[i]: faults[v] quantity[v,i] <= tolerated need[i]
        ? spend_cap: price[v,i] quantity[v,i] <= funds
        vendor_count: selected[v] <= panel
        minimise: price[v,i] quantity[v,i] + 200 selected[v]
    """)
