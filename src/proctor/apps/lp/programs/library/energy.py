"""These programs dispatch and plan power and heat."""

import numpy as np

from proctor.apps.lp.programs.draft import Draft
from proctor.apps.lp.programs.language import Program


def economic_dispatch(draft: Draft) -> Program:
    units = draft.members("g", 3, 7)
    draft.periods("t", 6, 24)
    load = draft.table("load[t]", draft.scale(50, 5000), 0.2)
    capacity = draft.table("capacity[g]", draft.margin() * 1.15 * load.max() / units)
    draft.table("least[g]", 0.15 * capacity, 0.2)
    draft.table("step[g]", 0.45 * capacity, 0.2)
    draft.table("price[g]", 45, 0.6)
    draft.share("spare", 0.05, 0.15)
    return draft.program("""
        output[g,t] in least[g] .. capacity[g]
        reserve[g,t]
        power_balance[t]: output[g,t] == load[t]
        headroom[g,t]: output[g,t] + reserve[g,t] <= capacity[g]
        reserve_requirement[t]: reserve[g,t] >= spare load[t]
        ? ramp_up[g,t] if later[t]: output[g,t] - output[g,t-1] <= step[g]
        ? ramp_down[g,t] if later[t]: output[g,t-1] - output[g,t] <= step[g]
        minimise: price[g] output[g,t] + 0.1 price[g] reserve[g,t]
    """)


def unit_commitment(draft: Draft) -> Program:
    units = draft.members("g", 3, 5)
    draft.periods("t", 6, 14)
    load = draft.table("load[t]", draft.scale(100, 3000), 0.25)
    most = draft.table("most[g]", draft.margin() * 1.1 * load.max() / units)
    draft.table("least[g]", 0.3 * most, 0.2)
    draft.table("fuel[g]", 35, 0.5)
    draft.table("startup[g]", 4 * most)
    draft.table("margin", 1.1, 0)
    hours = draft.rng.integers(1, 4)
    return draft.program(f"""
        p[g,t]
        on[g,t] binary
        start[g,t] binary
        stop[g,t] binary
        demand[t]: p[g,t] == load[t]
        max_output[g,t]: p[g,t] <= most[g] on[g,t]
        min_output[g,t]: p[g,t] >= least[g] on[g,t]
        logic[g,t]: on[g,t] - on[g,t-1] == start[g,t] - stop[g,t]
        ? min_up[g,t]: start[g,t-0:{hours}] <= on[g,t]
        ? min_down[g,t]: stop[g,t-0:{hours}] + on[g,t] <= 1
        ? spinning[t]: most[g] on[g,t] >= margin load[t]
        minimise: fuel[g] p[g,t] + startup[g] start[g,t] + 20 on[g,t]
    """)


def microgrid(draft: Draft) -> Program:
    hours = draft.periods("t", 8, 36)
    load = draft.table("load[t]", draft.scale(2, 800), 0.3)
    daylight = np.maximum(0, np.sin(np.arange(hours) * 0.4 - 1))
    draft.table("sun[t]", daylight * load.mean(), 0.1)
    draft.table("connection", draft.scale(0.9, 1.2) * load.mean())
    size = draft.table("size", 4 * load.mean())
    draft.table("power", size / 4)
    draft.table("initial", size / 2)
    draft.table("tariff[t]", 0.25)
    draft.share("efficiency", 0.88, 0.97)
    return draft.program("""
        grid[t] in 0 .. connection
        solar[t] in 0 .. sun[t]
        charge[t] in 0 .. power
        discharge[t] in 0 .. power
        soc[t] in 0 .. size
        meter[t]: grid[t] + solar[t] + discharge[t] - charge[t] == load[t]
        battery[t]: soc[t] == soc[t-1] + initial first[t] + efficiency charge[t] - /efficiency discharge[t]
        ? final_charge[t] if last[t]: soc[t] >= initial
        minimise: tariff[t] grid[t] + 0.01 discharge[t]
    """)


def transmission(draft: Draft) -> Program:
    buses = draft.members("b", 3, 6)
    units = draft.members("g", 3, 6)
    lines = draft.members("l", 5, 7)
    draft.periods("t", 3, 12)
    load = draft.table("load[b,t]", draft.scale(20, 900), 0.3)
    draft.owner("site", units, buses)
    starts = np.arange(lines) % buses
    ends = (starts + 1 + np.arange(lines) // buses % (buses - 1)) % buses
    draft.mask("incidence", np.eye(buses)[ends] - np.eye(buses)[starts])
    draft.table("p_nom[g]", 1.3 * draft.margin() * load.sum(axis=0).max() / units)
    draft.share("available[g,t]", min(draft.rng.uniform(0.5, 1.3), 1), 1)
    draft.table("s_nom[l]", draft.margin() * load.mean())
    draft.table("price[g]", 40, 0.8)
    draft.table("susceptance[l]", 5 * load.mean())
    return draft.program("""
        generator_p[g,t] in 0 .. p_nom[g] available[g,t]
        line_s[l,t] in -s_nom[l] .. s_nom[l]
        angle[b,t] free
        nodal_balance[b,t]: site[g,b] generator_p[g,t] + incidence[l,b] line_s[l,t] == load[b,t]
        ? kirchhoff[l,t]: line_s[l,t] + susceptance[l] incidence[l,b] angle[b,t] == 0
        minimise: price[g] generator_p[g,t]
    """)


def capacity_expansion(draft: Draft) -> Program:
    kinds = draft.members("g", 3, 6)
    draft.periods("t", 6, 24, cyclic=True)
    load = draft.table("load[t]", draft.scale(100, 50000), 0.25)
    draft.share("factor[g,t]", 0.2, 1.0)
    draft.table("potential[g]", 2 * draft.margin() * load.max() / kinds)
    emits = draft.table("emits[g]", 0.4 * (np.arange(kinds) % 2), 0.5)
    draft.table("allowance", draft.scale(0.8, 1.3) * emits.mean() * load.sum())
    draft.table("capital[g]", 900)
    draft.table("running[g]", 30, 0.8)
    draft.table("reservoir", load.mean())
    draft.share("efficiency", 0.8, 0.95)
    return draft.program("""
        built[g] in 0 .. potential[g]
        dispatch[g,t]
        store[t] in 0 .. 0.25 reservoir
        release[t] in 0 .. 0.25 reservoir
        level[t] in 0 .. reservoir
        dispatch_upper[g,t]: dispatch[g,t] <= factor[g,t] built[g]
        supply[t]: dispatch[g,t] + release[t] - store[t] == load[t]
        energy_balance[t]: level[t-1] + efficiency store[t] - release[t] - level[t] == 0
        ? co2_limit: emits[g] dispatch[g,t] <= allowance
        minimise: capital[g] built[g] + running[g] dispatch[g,t]
    """)


def hydro_cascade(draft: Draft) -> Program:
    dams = draft.members("rs", 2, 4)
    draft.periods("t", 6, 18)
    inflow = draft.table("inflow[r,t]", draft.scale(5, 500))
    draft.mask("feeds", np.eye(dams, k=1))
    volume = draft.table("volume[r]", 8 * inflow.mean(axis=1))
    draft.table("opening[r]", 0.5 * volume, 0.1)
    passing = inflow.mean(axis=1).cumsum()
    draft.table("turbine[r]", draft.margin() * passing, 0.1)
    draft.table("river[r]", 0.3 * passing, 0.2)
    head = draft.table("head[r]", 1.2)
    draft.table("contract[t]", (head @ passing) / draft.margin(), 0.15)
    draft.table("price[t]", 50)
    return draft.program("""
        held[r,t] in 0.1 volume[r] .. volume[r]
        used[r,t] in 0 .. turbine[r]
        spilt[r,t]
        water[r,t]: held[r,t] + used[r,t] + spilt[r,t] == held[r,t-1] + opening[r] first[t] + inflow[r,t] \
+ feeds[s,r] used[s,t] + feeds[s,r] spilt[s,t]
        delivery[t]: head[r] used[r,t] >= contract[t]
        ? fish_flow[r,t]: used[r,t] + spilt[r,t] >= river[r]
        ? closing[r,t] if last[t]: held[r,t] >= opening[r]
        maximise: price[t] head[r] used[r,t]
    """)


def district_heating(draft: Draft) -> Program:
    plants = draft.members("p", 2, 4)
    draft.periods("t", 8, 24)
    heat = draft.table("heat[t]", draft.scale(10, 400), 0.25)
    yields = draft.share("heat_yield[p]", 0.4, 0.9)
    electric = draft.share("power_yield[p]", 0.05, 0.35)
    burner = draft.table("burner[p]", draft.margin() * heat.max() / yields / plants, 0.2)
    draft.table("tank", 2 * heat.mean())
    draft.table("export", 0.8 * electric @ burner)
    draft.table("gas_price[p]", 30, 0.2)
    draft.table("spot[t]", 55)
    draft.share("kept", 0.95, 0.99)
    return draft.program("""
        fuel[p,t]
        running[p,t] binary
        stored[t] in 0 .. tank
        sold[t] in -export .. export
        heat_demand[t]: heat_yield[p] fuel[p,t] + kept stored[t-1] - stored[t] == heat[t]
        electricity[t]: power_yield[p] fuel[p,t] - sold[t] == 0.1 heat[t]
        firing_max[p,t]: fuel[p,t] <= burner[p] running[p,t]
        ? firing_min[p,t]: fuel[p,t] >= 0.2 burner[p] running[p,t]
        minimise: gas_price[p] fuel[p,t] + 15 running[p,t] - spot[t] sold[t]
    """)


def vehicle_charging(draft: Draft) -> Program:
    vehicles = draft.members("v", 3, 8)
    hours = draft.periods("t", 8, 20)
    leaves = draft.rng.integers(1, hours - 3, (vehicles, 1))
    away = draft.mask("away", (np.arange(hours) >= leaves) & (np.arange(hours) < leaves + 3))
    draft.mask("parked", 1 - away)
    use = draft.table("use[v]", draft.scale(4, 40), 0.25)
    pack = draft.table("pack[v]", 7 * use, 0.1)
    draft.table("opening[v]", 0.65 * pack, 0.05)
    draft.table("charger", 1.3 * use.max())
    draft.table("feeder[t]", 1.2 * draft.margin() * 3 * use.sum() / hours, 0.15)
    draft.table("tariff[t]", 0.2)
    draft.share("efficiency", 0.88, 0.96)
    return draft.program("""
        draw[v,t] in 0 .. charger if parked[v,t]
        energy[v,t] in 0.1 pack[v] .. pack[v]
        state[v,t]: energy[v,t] == energy[v,t-1] + opening[v] first[t] + efficiency draw[v,t] \
- use[v] away[v,t]
        depot_limit[t]: draw[v,t] <= feeder[t]
        ready[v,t] if last[t]: energy[v,t] >= opening[v]
        minimise: tariff[t] draw[v,t]
    """)
